#!/bin/bash
# A real one-node Kubernetes cluster in namespaces of its own. Run as root on Debian 12.
#   node.sh check | up | down | exec CMD.. | image NAME:TAG PROGRAM.. | load ARCHIVE.tar
# Inside, kubectl and ctr are configured, /mnt is $STATE, and "start NAME" restarts a component.
# The node is 192.0.2.1, pods are 203.0.113.0/24, Services 198.51.100.0/24. DNS has only Services' names.
# It needs jq, openssl, iproute2 and util-linux. A second node needs another STATE and BASE.
#
# For tests:
# - Crash a container from inside the node: kill -9 the pid in
#   /run/containerd/io.containerd.runtime.v2.task/k8s.io/CONTAINER_ID/init.pid. A container cannot
#   kill its own PID 1. Kill the sandbox's instead, and the pod gets a new IP.
# - Only the first restart is immediate; the next wait 10 s, 20 s and so on. Use a fresh pod each time.
# - Stop the kubelet with kill $(cat /mnt/kubelet.pid). Pods turn unready about 50 s later.
# - Kubernetes rewrites $$ and $(X) in a pod's command. The bridge plugin ignores NetworkPolicy.
# shellcheck disable=SC2016 # scripts for other shells are quoted whole
set -euo pipefail
STATE=${STATE:-${TMPDIR:-/tmp}/podreg-node}
TOOLS=${TOOLS:-$HOME/.cache/podreg/node-tools} # Debian's packages, unpacked: nothing is installed or started
KUBE=${KUBE:-$HOME/.cache/podreg/conda-1.34.3/bin}
# PITFALL: never map root to root (unshare -r). Global sysctls check only the uid, so the kubelet
# would set vm.overcommit_memory, kernel.panic and kernel.panic_on_oops for the whole machine.
BASE=${BASE:-1000000}
# PITFALL: a host's controllers may be on cgroup v1, and its memory group is not ours to leave
# or to split. The node gets one empty v2 group, so limits are not enforced and nothing is OOMKilled.
CGROUP=$(findmnt -nt cgroup2 -o TARGET | head -1 || true)/podreg-node-$BASE
CLEAN=(env -i HOME=/mnt KUBECONFIG=/mnt/admin.conf XTABLES_LIBDIR=/opt/tools/usr/lib/x86_64-linux-gnu/xtables
  LD_LIBRARY_PATH=/opt/tools/usr/lib/x86_64-linux-gnu
  PATH=/mnt/bin:/opt/kube:/opt/tools/usr/bin:/opt/tools/usr/sbin:/usr/sbin:/usr/bin)

await() { local end=$((SECONDS + ${WAIT:-120})); until "$@" &>/dev/null; do ((SECONDS < end)) || { "$@"; return; }; sleep .2; done; }
inside() ( echo $BASHPID >"$CGROUP/node/cgroup.procs"
  exec "${CLEAN[@]}" nsenter -t "$(<"$STATE/pid")" -U -m -n -p -u -i -C --wdns=/mnt "$@" )
load() { inside ctr -n k8s.io images import - <"$1" >/dev/null; }

tools() {
  mkdir -p "$TOOLS/debs/partial"
  apt-get install -qqy --download-only --reinstall --no-install-recommends \
    -o DPkg::Lock::Timeout=120 -o Dir::Cache::archives="$TOOLS/debs" \
    containerd runc containernetworking-plugins busybox-static iptables dnsmasq-base
  for deb in "$TOOLS"/debs/*.deb; do dpkg -x "$deb" "$TOOLS"; done
}

# Names everything that this machine lacks for a node, and fails if there is any.
check() {
  local missing=() mount
  mount=$(findmnt -nt cgroup2 -o TARGET | head -1) || true
  [[ $(id -u) == 0 ]] || missing+=("root")
  unshare -U true 2>/dev/null || missing+=("user namespaces")
  [[ $(id -u) != 0 ]] || unshare -m true 2>/dev/null || missing+=("the right to make mount namespaces")
  [[ -n $mount && ($(id -u) != 0 || -w $mount) ]] || missing+=("a writable cgroup2 mount")
  command -v apt-get >/dev/null || missing+=("apt-get, for Debian's containerd")
  ((${#missing[@]} == 0)) && return
  printf 'node: this machine cannot run a kubelet: it lacks %s\n' "${missing[@]}" >&2
  return 1
}

# One layer: busybox, and each PROGRAM with its libraries. Pods need a tag other than "latest".
# ENTRYPOINT may name the program that gets a pod's args.
image() {
  local name=$1 dir program applet layer config manifest; shift
  dir=$(mktemp -d "$STATE/image.XXXX"); mkdir -p "$dir"/{root/{bin,tmp},blobs/sha256}; chmod 1777 "$dir/root/tmp"
  cp "$TOOLS/bin/busybox" "$@" "$dir/root/bin"
  for applet in $("$TOOLS/bin/busybox" --list | grep -vx busybox); do ln -s busybox "$dir/root/bin/$applet"; done
  for program; do ldd "$program"; done | { grep -o '/[^ ]*' || true; } | sort -u | xargs -r cp -L --parents -t "$dir/root"
  blob() { cat >"$dir/new"; local sum; sum=$(sha256sum <"$dir/new" | cut -c-64); mv "$dir/new" "$dir/blobs/sha256/$sum"
    jq -nc --arg t "application/vnd.oci.image.$1" \
      "{mediaType: \$t, digest: \"sha256:$sum\", size: $(stat -c%s "$dir/blobs/sha256/$sum")}"; }
  layer=$(tar -C "$dir/root" -c . | blob layer.v1.tar)
  config=$(jq -c --arg first "${ENTRYPOINT:-}" '{architecture: "amd64", os: "linux", rootfs: {type: "layers", diff_ids: [.digest]},
    config: {Env: ["PATH=/bin"], Entrypoint: ([$first] - [""]), Cmd: ["sleep", "inf"]}}' <<<"$layer" | blob config.v1+json)
  manifest=$(echo "{\"schemaVersion\":2,\"config\":$config,\"layers\":[$layer]}" | blob manifest.v1+json)
  jq "{schemaVersion: 2, manifests: [. + {annotations: {\"io.containerd.image.name\": \"docker.io/library/$name\"}}]}" \
    <<<"$manifest" >"$dir/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$dir/oci-layout"
  load <(tar -C "$dir" -c oci-layout index.json blobs); rm -r "$dir"
}

up() {
  [[ -e $TOOLS/usr/sbin/dnsmasq ]] || tools
  mkdir "$STATE" "$CGROUP" "$CGROUP/node"
  trap 'echo "failed: see $STATE/*.log, then run down" >&2' EXIT
  cp "$0" "$STATE/node.sh"; chown -R "$BASE:$BASE" "$STATE" "$CGROUP"
  # Real root binds what the node needs (it cannot enter /root), and hides the rest.
  # unshare --map-users would want /etc/subuid, so a short-lived process holds the user namespace.
  "${CLEAN[@]}" setsid unshare -m bash -ec '
    echo $$ >"$4/node/cgroup.procs"
    mount -t tmpfs none /opt; mkdir /opt/{kube,tools}
    mount -o bind,ro "$1" /opt/kube; mount -o bind,ro "$2" /opt/tools; mount --bind "$3" /mnt; cd /mnt
    unshare -U sleep 2 & while [[ /proc/$!/ns/user -ef /proc/$$/ns/user ]]; do sleep .01; done
    echo "0 $5 65536" >/proc/$!/uid_map; echo "0 $5 65536" >/proc/$!/gid_map
    echo $$ >"$4/cgroup.procs"; echo $$ >outer
    exec nsenter -t $! -U unshare -mnpuiC --kill-child --mount-proc bash /mnt/node.sh init
  ' - "$KUBE" "$TOOLS" "$STATE" "$CGROUP" "$BASE" </dev/null &>"$STATE/init.log" & disown
  await test -e "$STATE/booted"
  pgrep -P "$(<"$STATE/outer")" -x bash >"$STATE/pid"
  await inside ctr version
  image pause:1
  await inside kubectl get serviceaccount default
  await inside kubectl wait --for=condition=Ready --timeout=0 node/node
  await inside sh -c 'iptables -t nat -S | grep -q 198.51.100.1/'
  trap - EXIT
}

init() { # PID 1 of the node
  for dir in /run /tmp /dev/shm /var/tmp /var/cache /var/log /root /home; do [[ ! -d $dir ]] || mount -t tmpfs none $dir; done
  mkdir -p lib bin cni hosts; mount --bind lib /var/lib # on disk: images would otherwise sit in memory
  mount -t sysfs none /sys; mount -t cgroup2 none /sys/fs/cgroup
  mount --make-rshared / # the kubelet needs it; our copy of the mounts is already private
  hostname node; ip link set lo up
  ip link add eth0 type bridge; ip addr add 192.0.2.1/24 dev eth0; ip link set eth0 up
  ip route add default dev eth0 # leads nowhere; Service addresses need a route before they are rewritten
  for name in iptables{,-save,-restore}; do ln -s /opt/tools/usr/sbin/xtables-nft-multi "bin/$name"; done
  openssl genrsa -out sa.key 2048; token=$(openssl rand -hex 16); echo "$token,admin,admin,system:masters" >tokens.csv
  openssl req -x509 -key sa.key -subj /CN=node -days 9 -out tls.crt \
    -addext subjectAltName=IP:192.0.2.1,IP:198.51.100.1,DNS:kubernetes.default.svc
  # PITFALL: unlike a bare control plane, pods need the ServiceAccount admission plugin, --root-ca-file,
  # kube-proxy, and the Service's IP in the certificate. A file that starts with "{" is read as JSON.
  cat >admin.conf <<END
---
{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
 clusters: [{name: c, cluster: {server: "https://192.0.2.1:6443", certificate-authority: /mnt/tls.crt}}],
 users: [{name: c, user: {token: "$token"}}]}
END
  cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}}]}
END
  cat >containerd.toml <<END
version = 2
plugins."io.containerd.internal.v1.opt".path = "/var/lib/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true # no process here may lower its score
cni = {bin_dir = "/opt/tools/usr/lib/cni", conf_dir = "/mnt/cni"}
END
  # PITFALL: the kubelet sees the machine's disk. Its defaults would evict pods, and delete images
  # that cannot be pulled again.
  cat >kubelet.yaml <<END
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, featureGates: {KubeletInUserNamespace: true},
 containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock", cgroupsPerQOS: false, enforceNodeAllocatable: [],
 oomScoreAdj: 0, failSwapOn: false, resolvConf: "", makeIPTablesUtilChains: false, localStorageCapacityIsolation: false,
 imageGCHighThresholdPercent: 100, evictionHard: {nodefs.available: "0%"}, volumePluginDir: /var/lib/volume-plugins,
 clusterDNS: [192.0.2.1], clusterDomain: cluster.local,
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}}
END
  cat >bin/start <<'END'
#!/bin/bash
k=--kubeconfig=/mnt/admin.conf c="--leader-elect=false --secure-port=0"
case $1 in
  etcd) a="--data-dir=/var/lib/etcd --unsafe-no-fsync" ;;
  containerd) a="--config=/mnt/containerd.toml" ;;
  kube-apiserver) a="--etcd-servers=http://127.0.0.1:2379 --advertise-address=192.0.2.1 --authorization-mode=RBAC
    --tls-cert-file=tls.crt --tls-private-key-file=sa.key --token-auth-file=tokens.csv
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.key
    --service-account-signing-key-file=sa.key --service-cluster-ip-range=198.51.100.0/24
    --kubelet-preferred-address-types=InternalIP" ;;
  kube-controller-manager) a="$k $c --root-ca-file=tls.crt --flex-volume-plugin-dir=/var/lib/volume-plugins" ;;
  dnsmasq) a="--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --hostsdir=/mnt/hosts" ;;
  kube-scheduler) a="$k $c" ;;
  kubelet) a="$k --config=kubelet.yaml --node-ip=192.0.2.1" ;;
  # PITFALL: by default it resizes the connection table, which is global.
  kube-proxy) a="$k --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --oom-score-adj=0
    --conntrack-tcp-timeout-close-wait=0 --feature-gates=KubeletInUserNamespace=true" ;;
esac
cd /mnt; setsid "$1" $a </dev/null &>>"$1.log" & echo $! >"$1.pid"
END
  chmod +x bin/start
  # The kubelet's "Failed to set rlimit" is harmless. Stop if the machine's settings are within reach.
  for file in vm/overcommit_memory kernel/panic kernel/panic_on_oops; do [[ ! -w /proc/sys/$file ]]; done
  echo $$ >/sys/fs/cgroup/node/cgroup.procs
  ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=1s start etcd; start containerd; start kube-apiserver; touch booted
  await kubectl get --raw /readyz
  for name in kubelet kube-controller-manager kube-scheduler; do start $name; done
  await kubectl get node node; start kube-proxy; start dnsmasq
  kubectl get services -A --watch --no-headers -o custom-columns=:metadata.name,:metadata.namespace,:spec.clusterIP |
    while read -r name space ip; do echo "$ip $name.$space.svc.cluster.local" >"hosts/$name.$space"; done &
  while :; do sleep inf & wait || true; done # bash reaps the orphaned shims
}

down() { # The namespaces, and their mounts, links and rules, end with their last process.
  if [[ -d $CGROUP ]]; then
    echo 1 >"$CGROUP/cgroup.kill"; await grep -q 'populated 0' "$CGROUP/cgroup.events"
    find "$CGROUP" -depth -type d -delete
  fi
  [[ ! -e $STATE/node.sh ]] || rm -rf --one-file-system "$STATE"
}

case ${1:-} in
  check | up | down | init | image | load) "$@" ;;
  exec) shift; inside "$@" ;;
  *) sed -n 2,5p "$0" >&2; exit 2 ;;
esac
