#!/usr/bin/env bash
# tidy.sh CLANG_TIDY BUILD_DIR lints every source of this tree that the build compiles.
set -euo pipefail
tidy=$1 build_dir=$2

# clang cannot read GCC's precompiled headers, and does not know all of its warnings.
mkdir -p "$build_dir/tidy"
sed -E 's/-Winvalid-pch|-include [^ ]*cmake_pch.hxx|-Wno-restrict|-Wno-subobject-linkage//g' \
  "$build_dir/compile_commands.json" >"$build_dir/tidy/compile_commands.json"

# The unit of a whole folder lies in the build, and takes its checks from the folders above it.
cp --parents .clang-tidy test/.clang-tidy "$build_dir"

# Those units take longest, so they go first.
jq -r 'map(.file | select(test("[.](pb[.]cc|hxx[.]cxx)$") | not)) | sort_by(endswith(".cc"))[]' \
  "$build_dir/compile_commands.json" |
  xargs -d '\n' -n 1 -P "$(nproc)" "$tidy" --quiet -p "$build_dir/tidy" \
    --checks=-bugprone-suspicious-include --extra-arg=-fno-caret-diagnostics \
    --extra-arg=-Wno-deprecated-declarations --extra-arg=-Wthread-safety
