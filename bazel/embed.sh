#!/usr/bin/env bash
# Usage: embed.sh FILE...
#
# Prints a C++ header that holds each file's bytes. See embed_files in defs.bzl.
set -euo pipefail

printf '#pragma once\n\n#include <string_view>\n\nnamespace penstock::embedded {\n'
for file; do
  constant=k$(basename "$file" | sed -E 's/(^|[^[:alnum:]]+)(.)/\U\2/g')
  printf '\ninline constexpr std::string_view %s{""\n' "$constant"
  od -An -v -tx1 "$file" | sed 's/ /\\x/g; s/.*/    "&"/'
  printf '    , %d};\n' "$(wc -c <"$file")"
done
printf '\n}  // namespace penstock::embedded\n'
