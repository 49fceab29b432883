# The stand-in for kindest/node: Debian with systemd, kind's own entrypoint and units, and conda-forge's
# Kubernetes. The files of ./node are laid over it. Sourced by stand-ins.sh.

# cached_node VERSION prints the folder with the image's files. They take minutes to make, and are
# kept until this recipe changes.
cached_node() (
  set -e
  recipe=$(find "$here/node.sh" "$here/node" -type f | sort | xargs -d '\n' cat | cksum)
  root=$tools/node-$1-${recipe%% *}
  if [[ ! -d $root ]]; then
    write_node "$state/image" "$1" >&2
    mv --no-target-directory "$state/image" "$root"
  fi
  echo "$root"
)

# write_node ROOT VERSION
write_node() {
  local root=$1 version=$2 kubernetes=$tools/kubernetes-$2 kind etcd pause manifest
  debian_packages debootstrap conntrack
  [[ -x $kubernetes/bin/kubeadm ]] ||
    micromamba create -q -y -p "$kubernetes" -c conda-forge "kubernetes-server=$version" "kubernetes-client=$version" coredns=1.8.4
  etcd=$("$here/../tool" etcd)
  local PATH=$kubernetes/bin:${etcd%/*}:$PATH

  write_debian "$root"
  kind=$(go version -m "$("$here/../tool" kind)" | awk '$1 == "mod" { print $2 "@" $3 }')
  cp -r --no-preserve=mode "$(cd / && go mod download "$kind" && go list -m -f '{{.Dir}}' "$kind")/images/base/files/." "$root"
  rm "$root/usr/sbin/init"
  cp -r "$here/node/." "$root"
  chmod +x "$root/usr/local/bin/entrypoint" "$root"/kind/bin/*

  mkdir -p "$root"/{etc/kubernetes/manifests,etc/cni/net.d,kind/manifests,kind/images,opt/cni}
  cp "$kubernetes"/bin/{kubeadm,kubelet,kubectl} "$root/usr/bin/"
  ln -s /usr/bin/containerd "$root/usr/local/bin/containerd"
  ln -s /usr/lib/cni "$root/opt/cni/bin"
  write_system_images "$root/kind/images" "$version"
  # kind applies these two manifests. node-setup does the network's work, and there is no storage class.
  for manifest in cni storage; do
    echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: no-default-$manifest, namespace: kube-system}}" >"$root/kind/manifests/default-$manifest.yaml"
  done

  pause=$(kubeadm config images list --kubernetes-version "v$version" | grep pause)
  sed -i "/base_runtime_spec/d; s|sandbox_image = .*|sandbox_image = \"$pause\"|" "$root/etc/containerd/config.toml"
  # Without CAP_SYS_RESOURCE, no limit can be raised and no OOM score lowered.
  sed -i 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' "$root/etc/containerd/config.toml"
  sed -i '/^OOMScoreAdjust/d; /^Limit/d' "$root/etc/systemd/system/containerd.service"
  # On cgroup v1, systemd at times removes the kubelet's empty slice, and the kubelet then never starts.
  sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' "$root/etc/containerd/config.toml"
  sed -i 's/^KUBELET_EXTRA_ARGS=.*/KUBELET_EXTRA_ARGS=--cgroup-driver=cgroupfs/' "$root/etc/default/kubelet"
  chroot "$root" systemctl enable --quiet kubelet containerd node-setup
  echo -n "v$version" >"$root/kind/version"
}

write_debian() {
  local root=$1 mirror
  apt-get update -qq
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
  unshare --mount debootstrap --variant=minbase \
    --include=systemd,systemd-sysv,conntrack,iptables,iproute2,ethtool,kmod,jq,procps,containerd,runc,containernetworking-plugins \
    bookworm "$root" "$mirror" >/dev/null
  rm -rf "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,locale,man} "$root/etc/apt/sources.list"
  find "$root"/{lib,etc}/systemd/system -path '*.wants/*' ! -name '*journald*' -delete
  echo DefaultEnvironment=GOGC=400 >>"$root/etc/systemd/system.conf"
  echo ReadKMsg=no >>"$root/etc/systemd/journald.conf"
}

# write_system_images FOLDER VERSION: the images that kubeadm asks for, under its own names for them.
# GOGC gives memory for processor time, of which the tests have too little.
write_system_images() {
  local image program root=$state/system-image entrypoint link
  for image in $(kubeadm config images list --kubernetes-version "v$2"); do
    program=${image##*/} program=${program%:*} entrypoint=[]
    mkdir -m 755 "$root"
    case $program in
    pause)
      add_programs "$root" catatonit
      entrypoint='["catatonit","-P"]'
      ;;
    coredns) # This version is too old for kubeadm's Corefile.
      add_programs "$root" coredns busybox
      printf '%s\n' '.:53 {' health ready 'kubernetes cluster.local in-addr.arpa {' 'pods insecure' '}' '}' >"$root/Corefile"
      entrypoint='["busybox","sh","-c","exec coredns -conf /Corefile"]'
      ;;
    kube-proxy)
      add_programs "$root" kube-proxy conntrack xtables-legacy-multi
      cp -r --parents /usr/lib/*/xtables /usr/lib/*/libm.so.6 "$root"
      for link in ip{,6}tables{,-save,-restore}; do ln -s xtables-legacy-multi "$root/usr/local/bin/$link"; done
      mkdir "$root/run"
      ;;
    *) add_programs "$root" "$program" ;;
    esac
    tar -C "$root" -c . | docker import --change='ENV PATH=/usr/local/bin GOGC=400' --change="ENTRYPOINT $entrypoint" - "$image" >/dev/null
    docker save --output "$1/$program.tar" "$image"
    rm -rf "$root"
  done
}
