#!/usr/bin/env bash
# usage: engine.sh DIR build-image NAME [FLAG...] | DIR remove-image NAME | DIR ARGUMENT...
# A container engine for the tests of the image: Docker where it runs, and otherwise podman, with
# all its state in DIR. podman gets stand-ins for the Dockerfile's base images, and pulls nothing.
set -euo pipefail
dir=$1; shift
root=$(cd "$(dirname "$0")/.." && pwd)

if docker ps --quiet >/dev/null 2>&1; then
  case $1 in
  build-image) exec docker build --quiet --tag "$2" "${@:3}" "$root" ;;
  remove-image) exec docker rmi --force "$2" ;;
  *) exec docker "$@" ;;
  esac
fi

export CONTAINERS_CONF=$dir/containers.conf
podman=(podman --root "$dir/storage" --runroot "$dir/run" --tmpdir "$dir/tmp" --storage-driver vfs)

install_podman() {
  if ! command -v podman >/dev/null || ! command -v runc >/dev/null || ! command -v busybox >/dev/null; then
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
      echo "the image's tests need Docker, or else podman, runc and busybox" >&2
      exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends podman runc busybox >&2
  fi
  mkdir -p "$dir"
  printf '%s\n' '[containers]' 'default_ulimits = []' \
    '[engine]' 'cgroup_manager = "cgroupfs"' 'events_logger = "none"' 'lock_type = "file"' 'runtime = "runc"' >"$CONTAINERS_CONF"
}

# import_stand_ins gives the two base images a shell. The first also gets the host's certificates,
# and a PATH to the Go that build_image mounts.
import_stand_ins() {
  local bases files=$dir/base
  mapfile -t bases < <(sed -nE 's/^FROM (--\S+ )?(\S+).*/\2/p' "$root/Dockerfile")
  mkdir -p "$files"
  "$root/e2e/testcluster/native.sh" _root "$files"
  tar -C "$files" -c . | "${podman[@]}" import --quiet --change ENV=PATH=/usr/local/bin:/bin - "${bases[1]}" >/dev/null
  cp --parents /etc/ssl/certs/ca-certificates.crt "$files"
  tar -C "$files" -c . | "${podman[@]}" import --quiet --change ENV=PATH=/go/root/bin:/bin \
    --change ENV=GOMODCACHE=/go/mod --change ENV=GOCACHE=/go/cache --change ENV=GOPROXY=off - "${bases[0]}" >/dev/null
  rm -rf "$files"
}

case $1 in
build-image)
  install_podman
  import_stand_ins
  (cd "$root" && go mod download)
  exec "${podman[@]}" build --quiet --pull=never --network host --isolation chroot --layers=false --build-arg TARGETOS=linux --tag "$2" "${@:3}" \
    -v "$(go env GOROOT):/go/root:ro" -v "$(go env GOMODCACHE):/go/mod:ro" -v "$(go env GOCACHE):/go/cache" "$root"
  ;;
remove-image) "${podman[@]}" rm --all --force --volumes --time 0 >/dev/null && rm -rf "$dir" ;;
*) exec "${podman[@]}" "$@" ;;
esac
