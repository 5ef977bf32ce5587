#!/usr/bin/env bash
# Usage: dist.sh BUILD_ENV OUTPUT BINARY UPLOT_LICENCE EXAMPLE...
#
# Packs the binary with every library that it loads, glibc aside, into an archive that runs
# wherever it is unpacked.
set -euo pipefail
export LC_ALL=C

prefix=$1 output=$2 binary=$3 uplot_licence=$4
examples=("${@:5}")

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
# Not lib/ itself, where they would shadow the host's libraries if unpacked into /usr/local.
libraries=$stage/lib/penstock
licences=$stage/share/penstock/licenses
mkdir -p "$stage/bin" "$libraries" "$licences"

# Prints a sed command that turns one path into another, padded with slashes to the same length.
rewrite() {
  local from=$1 to=$2
  while ((${#to} < ${#from})); do to=/$to; done
  echo "s|${from//[][.*^$|\\]/\\&}|$to|g"
}

# The installer wrote the environment's path into some libraries. OpenSSL should look for the
# host's certificate authorities instead, and nothing should read configuration from that path.
forget_prefix() {
  sed -i -e "$(rewrite "$prefix/ssl/cert" /etc/ssl/cert)" -e "$(rewrite "$prefix" /nonexistent)" "$1"
}

# Copies the licence of the package that installed a file of the environment.
add_licence() {
  local record package source directory
  record=$(grep -lF "\"$1\"" "$prefix"/conda-meta/*.json | head -1)
  package=$(basename "$record" .json)
  source=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record")
  for directory in "$source/info/licenses" "$source/share/licenses"; do
    [[ -d $directory ]] || continue
    cp -rLT "$directory" "$licences/$package"
    return
  done
  echo "dist.sh: found no licence of $package in $source" >&2
  return 1
}

add_library() {
  local copy=$libraries/$1
  install -m 755 "$prefix/lib/$1" "$copy"
  "$prefix/bin/x86_64-conda-linux-gnu-strip" --strip-unneeded "$copy"
  "$prefix/bin/patchelf" --set-rpath "\$ORIGIN" "$copy"
  forget_prefix "$copy"
  add_licence "lib/$1"
}

install -m 755 "$binary" "$stage/bin/penstock"
"$prefix/bin/patchelf" --force-rpath --set-rpath "\$ORIGIN/../lib/penstock" "$stage/bin/penstock"
forget_prefix "$stage/bin/penstock"
ln -s penstock "$stage/bin/ratelimit"

ldd "$binary" | while read -r name _ path _; do
  [[ $path != "$prefix"/* ]] || add_library "$name"
done

# Compiled into the binary.
add_licence include/CLI/CLI.hpp
add_licence include/nlohmann/json.hpp
add_licence share/zoneinfo/tzdata.zi
install -D -m 644 "$uplot_licence" "$licences/uplot/LICENSE"

install -D -m 644 -t "$stage/share/penstock/examples" "${examples[@]}"

tar --create --directory="$stage" --sort=name --owner=0 --group=0 --numeric-owner \
  --mode=a+rX,u+w,go-w --mtime=2026-01-01Z bin lib share | gzip --no-name >"$output"
