# shellcheck shell=bash
# Finds or fetches the control plane's programs. Sourced by ./dev.

kubernetes_version=1.34.3
etcd_version=3.5.21
helm_version=4.2.0
helm_releases=${PODREG_HELM_RELEASES:-https://get.helm.sh}
kubernetes_releases=${PODREG_KUBERNETES_RELEASES:-https://dl.k8s.io/release}
etcd_releases=${PODREG_ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/podreg
conda_prefix=$cache/conda-$kubernetes_version
downloads=$cache/releases-$kubernetes_version

# conda_install PREFIX PACKAGE..
conda_install() {
  local tool prefix=$1
  shift
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null || continue
    say "installing $* from conda-forge into $prefix"
    "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 &&
      return
    say "$tool failed"
    rm -rf "$prefix"
  done
  return 1
}

install_from_conda() {
  conda_install "$conda_prefix" "kubernetes-server=$kubernetes_version" \
    "kubernetes-client=$kubernetes_version" etcd
}

# download URL CHECKSUM FILE leaves FILE only if it matches.
download() {
  say "downloading $1"
  curl --fail --silent --show-error --location --output "$3.part" "$1" || die "cannot download $1"
  if [[ $(sha256sum <"$3.part") != "$2  -" ]]; then
    rm "$3.part"
    die "$1 does not match its published checksum"
  fi
  mv "$3.part" "$3"
}

published() { curl --fail --silent --show-error --location "$1" || die "cannot download $1"; }

go_arch() {
  local arch
  arch=$(uname -m)
  arch=${arch/x86_64/amd64}
  echo "${arch/aarch64/arm64}"
}

install_from_releases() {
  local program=$1 arch url checksum
  command -v curl >/dev/null || need curl ca-certificates
  arch=$(go_arch)
  mkdir -p "$downloads"
  if [[ $program == etcd ]]; then
    local name=etcd-v$etcd_version-linux-$arch
    url=$etcd_releases/v$etcd_version
    checksum=$(published "$url/SHA256SUMS" | grep -F "$name.tar.gz") || exit 1
    download "$url/$name.tar.gz" "${checksum%% *}" "$downloads/etcd.tar.gz"
    tar -xzf "$downloads/etcd.tar.gz" -C "$downloads" --no-same-owner --strip-components=1 "$name/etcd"
    rm "$downloads/etcd.tar.gz"
  else
    url=$kubernetes_releases/v$kubernetes_version/bin/linux/$arch/$program
    checksum=$(published "$url.sha256") || exit 1
    download "$url" "${checksum%% *}" "$downloads/$program"
  fi
  chmod +x "$downloads/$program"
}

# Exports PODREG_TEST_HELM.
use_helm() {
  PODREG_TEST_HELM=${PODREG_TEST_HELM:-$(type -P helm || echo "$cache/conda-helm/bin/helm")}
  [[ -x $PODREG_TEST_HELM ]] || conda_install "$cache/conda-helm" kubernetes-helm || install_helm_release
  export PODREG_TEST_HELM
}

install_helm_release() {
  local name checksum
  name=helm-v$helm_version-linux-$(go_arch).tar.gz
  command -v curl >/dev/null || need curl ca-certificates
  mkdir -p "${PODREG_TEST_HELM%/*}"
  checksum=$(published "$helm_releases/$name.sha256sum") || exit 1
  download "$helm_releases/$name" "${checksum%% *}" "$cache/$name"
  tar -xzf "$cache/$name" -C "${PODREG_TEST_HELM%/*}" --no-same-owner --strip-components=1 "linux-$(go_arch)/helm"
  rm "$cache/$name"
}

# find_program NAME [DIRECTORY] looks in DIRECTORY before PATH.
find_program() {
  PATH=${KUBEBUILDER_ASSETS:-/nonexistent}:${2:-/nonexistent}:$PATH:$conda_prefix/bin:$downloads \
    type -P "$1"
}

# use_control_plane PROGRAM.. exports KUBEBUILDER_ASSETS as a directory that links to them all.
use_control_plane() {
  local program path beside='' paths=() links
  # The API server comes first, so that its companions can be of its own release.
  for program in kube-apiserver "$@"; do
    if ! find_program "$program" "$beside" >/dev/null; then
      [[ -d $conda_prefix ]] || install_from_conda || true
      find_program "$program" "$beside" >/dev/null || install_from_releases "$program"
    fi
    path=$(realpath --no-symlinks "$(find_program "$program" "$beside")")
    beside=${beside:-${path%/*}}
    paths+=("$path")
  done
  links=$cache/links-$(cksum <<<"${paths[*]}" | cut -d ' ' -f 1)
  mkdir -p "$links"
  for path in "${paths[@]}"; do ln -sfn "$path" "$links/"; done
  export KUBEBUILDER_ASSETS=$links
}
