# shellcheck shell=bash disable=SC2034
# The system packages of each part, and how to install them. Sourced by ./dev.

core=(g++ cmake ninja-build pkg-config libcurl4-openssl-dev rapidjson-dev libabsl-dev
  libyaml-cpp-dev libprotozero-dev libcli11-dev)
grpc=(libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc)
daemon=(libmicrohttpd-dev prometheus-cpp-dev)
testing=(catch2 librapidcheck-dev)
# Version 14, Debian 12's default, cannot parse this C++20.
llvm=19
# From version 22 on it skips the system's headers, which took most of its time.
tidy=clang-tidy-22

say() { echo "dev: $*" >&2; }

die() {
  say "$@"
  exit 1
}

as_root() {
  if [[ $(id -u) == 0 ]]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "installing needs root or sudo"
  fi
}

# need PACKAGE.. installs those that are missing.
need() {
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian or Ubuntu, so nothing is installed; it needs the likes of: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq >&2 || say "apt-get update failed; trying the lists that are here"
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# need_program NAME.. installs the package of the same name, unless PATH has the program.
need_program() {
  local program
  for program in "$@"; do command -v "$program" >/dev/null || need "$program"; done
}

# Debian 12 has it only in the server's package, and installing that would start the server.
use_promtool() {
  local folder=${cache:?}/promtool
  PODREG_TEST_PROMTOOL=${PODREG_TEST_PROMTOOL:-$(type -P promtool || echo "$folder/usr/bin/promtool")}
  export PODREG_TEST_PROMTOOL
  [[ ! -x $PODREG_TEST_PROMTOOL ]] || return 0
  command -v apt-get >/dev/null || die "install promtool, or set PODREG_TEST_PROMTOOL"
  say "unpacking promtool into $folder"
  as_root apt-get update -qq >&2 || say "apt-get update failed; trying the lists that are here"
  mkdir -p "$folder"
  (cd "$folder" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } &&
    dpkg-deb --extract ./*.deb . && rm ./*.deb) >&2
}
