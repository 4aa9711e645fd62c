#!/usr/bin/env bash
# tidy.sh CLANG_TIDY BUILD_DIR lints every source of this tree that the build compiles.
#
# Most of clang-tidy's time goes into the system's headers. So the sources that one target has in one
# folder are linted together: the last of them, with the others included before it.
set -euo pipefail
tidy=$1 build_dir=$2

# clang cannot read GCC's precompiled headers, and does not know all of its warnings.
mkdir -p "$build_dir/tidy"
sed -E 's/-Winvalid-pch|-include [^ ]*cmake_pch.hxx|-Wno-restrict//g' \
  "$build_dir/compile_commands.json" >"$build_dir/tidy/compile_commands.json"

# An object file's folder names the target and the source's folder. The longest lines come first.
jq -r '
  map(select(.file | test("[.](pb[.]cc|cxx)$") | not))
  | group_by(.directory + (.command | capture(" -o (?<folder>\\S+)/").folder))
  | sort_by(-length)[] | map(.file)
  | [.[-1], (.[:-1][] | "--extra-arg=-include" + .)] | @sh' "$build_dir/compile_commands.json" |
  xargs -L 1 -P "$(nproc)" "$tidy" --quiet -p "$build_dir/tidy" --checks=-bugprone-suspicious-include \
    --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-deprecated-declarations --extra-arg=-Wthread-safety
