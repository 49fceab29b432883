# Stand-ins for the images that the engine cannot pull. Each write_ function fills a folder with an
# image's files. Sourced by `engine`.

source "$here/node.sh"

# import_stand_in IMAGE
import_stand_in() {
  local path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin root=$state/image
  local settings=('CMD ["sh"]')
  echo "making a stand-in for $1" >&2
  rm -rf "$state/image"
  mkdir -m 755 "$root"
  case $1 in
  kindest/node:v*)
    root=$(cached_node "${1#*:v}")
    settings=('ENV container=docker' 'ENTRYPOINT ["/usr/local/bin/entrypoint","/sbin/init"]')
    ;;
  busybox:* | alpine:*) write_busybox "$root" ;;
  nginx:*)
    write_nginx "$root"
    settings=('CMD ["nginx","-g","daemon off;"]')
    ;;
  postgres:15) write_postgres "$root" ;;
  prom/prometheus:*) write_tool "$root" prometheus ;; # Debian's cannot discover pods
  traefik:*) write_tool "$root" traefik ;;
  golang:*)
    write_golang "$root"
    path=/usr/local/go/bin:$path
    settings+=('ENV GOPROXY=file:///modules GOCACHE=/cache GOSUMDB=off GOTOOLCHAIN=local')
    ;;
  *) die "there is no stand-in for the image $1, and this engine cannot pull it; start Docker to use that image" ;;
  esac
  settings+=("ENV PATH=$path")
  tar -C "$root" -c . | docker import "${settings[@]/#/--change=}" - "$1" >/dev/null
  rm -rf "$state/image"
}

# add_programs ROOT PROGRAM...: copy programs to ROOT/usr/local/bin, and their libraries to ROOT.
add_programs() {
  local root=$1 program
  shift
  mkdir -p "$root/usr/local/bin"
  for program; do
    program=$(command -v "$program") || die "a program for an image is missing, of: $*"
    cp "$program" "$root/usr/local/bin/"
    add_libraries "$root" "$program"
  done
}

# Some programs that ldd calls static still need the loader, which ldd lists for /bin/true.
add_libraries() {
  { ldd "${@:2}" /bin/true 2>/dev/null || true; } | grep -oP '(?<=\s)/\S+' | sort -u | xargs cp -L --parents -t "$1"
}

write_busybox() {
  local applet
  add_programs "$1" busybox
  mkdir -p "$1/bin" "$1/etc"
  mkdir -m 1777 "$1/tmp"
  for applet in $(busybox --list); do ln -s /usr/local/bin/busybox "$1/bin/$applet"; done
}

# unpack_packages ROOT PACKAGE...: installing them would set up a server on this machine.
unpack_packages() {
  local root=$1 package
  (cd "$root" && apt-get update -qq && apt-get download -qq -o APT::Sandbox::User=root "${@:2}")
  for package in "$root"/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -rf "$root"/*.deb "$root"/usr/share/{doc,locale}
}

# As the official image does, it reads its servers from /etc/nginx/conf.d.
write_nginx() {
  local root=$1
  unpack_packages "$root" nginx
  write_busybox "$root"
  add_libraries "$root" "$root/usr/sbin/nginx"
  mkdir -p "$root"/{etc/nginx/conf.d,var/lib/nginx,var/log/nginx,run}
  echo 'user root; error_log stderr; events {} http { access_log /dev/stdout; include /etc/nginx/conf.d/*.conf; }' >"$root/etc/nginx/nginx.conf"
  echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
  echo root:x:0: >"$root/etc/group"
}

write_postgres() {
  local root=$1 home=/usr/lib/postgresql/15 program
  debian_packages libpq5 libxml2 libicu72 libreadline8 tzdata
  unpack_packages "$root" postgresql-15 postgresql-client-15
  rm -rf "$root$home/lib/bitcode"
  write_busybox "$root"
  for program in postgres initdb psql pg_isready; do
    add_libraries "$root" "$root$home/bin/$program"
    ln -s "$home/bin/$program" "$root/usr/local/bin/"
  done
  cp -a --parents /usr/share/zoneinfo "$root"
  printf '%s\n' root:x:0:0::/:/bin/sh postgres:x:999:999::/tmp:/bin/sh >"$root/etc/passwd"
}

# write_tool ROOT TOOL: conda-forge's build of a program.
write_tool() {
  local program
  program=$("$here/../tool" "$2")
  write_busybox "$1"
  add_programs "$1" "$program"
}

# This machine's Go and certificates, and a module proxy made of this machine's modules.
write_golang() (
  root=$1
  cd "$here/../.."
  write_busybox "$root"
  cp --parents /etc/ssl/certs/ca-certificates.crt "$root"
  mkdir "$root"/{usr/local/go,modules,cache}
  cp -rL "$(go env GOROOT)"/{bin,go.env,pkg,src,VERSION} "$root/usr/local/go"
  go mod download
  cp -r "$(go env GOMODCACHE)/cache/download/." "$root/modules"
  # The program's compiled packages, with the cache's index, save the image's build some minutes.
  packages=$(CGO_ENABLED=0 go list -trimpath -export -deps -f '{{.Export}}' ./cmd/action)
  cd "$(go env GOCACHE)"
  { echo "${packages//$PWD/.}" && find . -name '*-a'; } | xargs cp --parents -t "$root/cache"
)
