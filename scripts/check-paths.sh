#!/usr/bin/env bash
# Fails where text becomes a std::filesystem::path other than through planish::Path. Windows would not read it as UTF-8.
#
#   scripts/check-paths.sh FOLDER    a build folder that has compile commands for Clang
set -euo pipefail

path='cxxRecordDecl(isSameOrDerivedFrom(hasName("path")))'
unicode='classTemplateSpecializationDecl(hasTemplateArgument(0, refersToType(asString("char8_t"))))'
text="expr(unless(hasType(hasUnqualifiedDesugaredType(recordType(hasDeclaration(anyOf($path, $unicode)))))),
  unless(ignoringImplicit(stringLiteral())), unless(isExpansionInSystemHeader()))"
member='cxxMethodDecl(ofClass(hasName("path")))'
conversion="expr(anyOf(cxxConstructExpr(hasDeclaration($member), hasArgument(0, $text)),
  cxxOperatorCallExpr(callee($member), hasArgument(1, $text))))"

for unit in "$1"/{src,cli,server}/CMakeFiles/*/Unity/*.cxx; do
  if grep -oP '#include "\K[^"]+' "$unit" | xargs -d '\n' grep -qE '\bPath\b|fs::|filesystem::'; then echo "$unit"; fi
done | xargs -d '\n' -n 1 -P "$(nproc)" clang-query-19 --extra-arg=-w -p "$1" -c "match ${conversion//$'\n'/}" |
  awk '/^0 matches|^$/ { next } { print; found = 1 } END { exit found }'
