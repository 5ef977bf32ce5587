#!/usr/bin/env bash
# Usage: zones.sh ZONEINFO_DIRECTORY
#
# Prints a C++ header that holds the name and the TZif bytes of each time zone.
set -euo pipefail
export LC_ALL=C
cd "$1"

printf '#pragma once\n\n#include <string_view>\n\nnamespace penstock::embedded {\n\n'
printf 'struct ZoneFile {\n  std::string_view name;\n  std::string_view bytes;\n};\n\n'
printf 'using namespace std::string_view_literals;\n\ninline constexpr ZoneFile kZoneFiles[] = {\n'
# In tzdata.zi, a Z line starts a zone and an L line gives one a second name.
awk '$1 == "Z" && $2 != "Factory" { print $2 } $1 == "L" { print $3 }' tzdata.zi | sort |
  while read -r name; do
    echo "{\"$name\"sv,"
    od -An -v -tx1 -w32 "$name"
    echo '""sv},'
  done | sed '/^ /{s/ /\\x/g; s/.*/"&"/}'
printf '};\n\n}  // namespace penstock::embedded\n'
