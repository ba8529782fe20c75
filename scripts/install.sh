#!/usr/bin/env bash
# Installs the named programs for the demo, the tests and the checks, unless they are there already.
# Most go into .tools/. Those of `system`, and Alertmanager's templates, are installed for the machine, with sudo.
set -euo pipefail
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
mkdir -p "$tools/bin"
export PATH="$tools/bin:$tools/venv/bin:$PATH"

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# system PROGRAM DEBIAN_PACKAGE [BREW_FORMULA]: for programs that need shared libraries.
system() {
  command -v "$1" >/dev/null || [ -x "/usr/sbin/$1" ] && return
  if [ "$(uname)" = Darwin ]; then brew install "${3:-$2}"; return; fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2" >/dev/null
}

# unpack SUITE PACKAGE…: Debian's packages into .tools/SUITE, with an apt configuration of our own.
unpack() {
  local suite=$1 root="$tools/$1" keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  shift
  [ -f $keyring ] || system debian-archive-keyring debian-archive-keyring
  mkdir -p "$root/apt/lists/partial" "$root/apt/cache"
  echo "deb [signed-by=$keyring] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $suite main" >"$root/apt/sources.list"
  cat >"$root/apt/conf" <<END
Dir::Etc::SourceList "$root/apt/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "$root/apt/lists";
Dir::State::status "/dev/null";
Dir::Cache "$root/apt/cache";
APT::Sandbox::User "$(id -un)";
END
  apt-get -qq -c "$root/apt/conf" update
  (cd "$root/apt" && apt-get -qq -c conf download "$@" && for deb in *.deb; do dpkg-deb -x "$deb" "$root" && rm "$deb"; done)
}

# server NAME SUITE PROGRAM PACKAGE…: a Go server, linked as .tools/bin/NAME. Homebrew has it under $brew.
server() {
  local name=$1 suite=$2 program=$3
  [ -x "$tools/bin/$name" ] && return
  if [ "$(uname)" = Darwin ]; then
    brew install "${brew:?}" && ln -sf "$(brew --prefix)/bin/${brew_program:-$program}" "$tools/bin/$name"
  else
    [ -x "$tools/$suite/usr/bin/$program" ] || unpack "$suite" "${@:4}"
    ln -sf "../$suite/usr/bin/$program" "$tools/bin/$name"
  fi
}

# with_libraries FOLDER PACKAGE…: the machine's own packages, and those that they need and it lacks, into .tools/FOLDER.
# Installing them would start their servers.
with_libraries() {
  local root="$tools/$1" needed
  [ "$(cat "$root/unpacked" 2>/dev/null)" = "$*" ] && return
  mkdir -p "$root/apt" && as_root apt-get update -qq
  mapfile -t needed < <(apt-get --simulate --no-install-recommends install "${@:2}" | awk '/^Inst/ {print $2}')
  (cd "$root/apt" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}" "${needed[@]}" &&
    for deb in *.deb; do dpkg-deb -x "$deb" "$root" && rm "$deb"; done)
  echo "$*" >"$root/unpacked"
}

# conda NAME PACKAGE…: conda-forge's packages, as .tools/NAME.
conda() {
  [ -d "$tools/$1/conda-meta" ] && return
  command -v micromamba >/dev/null || { echo "micromamba is needed for $1: see its installation guide" >&2; exit 1; }
  MAMBA_ROOT_PREFIX="$tools/mamba" micromamba create -q -y -p "$tools/$1" --override-channels -c conda-forge "${@:2}"
}

# python FILE: the packages that the file lists, in .tools/venv.
python() {
  local stamp
  stamp="$tools/venv/$(echo "$1" | tr / -)"
  cmp -s "$1" "$stamp" && return
  python3 -c 'import ensurepip' 2>/dev/null || system python3-venv python3-venv python
  [ -d "$tools/venv" ] || python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" install -q --disable-pip-version-check -r "$1"
  cp "$1" "$stamp"
}

# npm_packages FOLDER PACKAGE...: into .tools/FOLDER.
npm_packages() {
  [ "$(cat "$tools/$1/installed" 2>/dev/null)" = "$*" ] && return
  system npm npm node
  npm install --silent --no-audit --no-fund --prefix "$tools/$1" "${@:2}"
  echo "$*" >"$tools/$1/installed"
}

# crate NAME VERSION: a build tool, unoptimised since compiling it takes far longer than running it.
# Its own lock file suits our Rust, but may name a version that has been withdrawn since.
crate() {
  local install=(cargo install -q --debug --root "$tools" --target-dir "$tools/crates" --version "$2" "$1")
  CARGO_PROFILE_DEV_DEBUG=false "${install[@]}" --locked || CARGO_PROFILE_DEV_DEBUG=false "${install[@]}"
}

cd "$tools/.."
for wanted in "$@"; do
  case $wanted in
    prometheus) for program in prometheus promtool; do brew=prometheus server $program sid $program prometheus promtool; done ;;
    prometheus2) for program in prometheus promtool; do brew=prometheus server ${program}2 bookworm $program prometheus; done ;;
    alertmanager)
      brew=alertmanager brew_program=alertmanager server alertmanager sid prometheus-alertmanager prometheus-alertmanager
      brew=alertmanager server amtool sid amtool prometheus-alertmanager
      # Debian's build reads its templates from this one place.
      templates=/usr/share/prometheus/alertmanager
      [ -e $templates/default.tmpl ] || [ "$(uname)" = Darwin ] || as_root install -D -m 644 -t $templates "$tools/sid$templates"/*.tmpl ;;
    node-exporter) brew=node_exporter brew_program=node_exporter server node-exporter bookworm prometheus-node-exporter prometheus-node-exporter ;;
    victoriametrics) brew=victoriametrics server victoria-metrics bookworm victoria-metrics victoria-metrics ;;
    redis) system redis-server redis-server redis ;;
    valgrind) system valgrind valgrind ;;
    llvm-profdata)
      conda llvm "llvm-tools=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')"
      ln -sf ../llvm/bin/llvm-profdata "$tools/bin" ;;
    shellcheck) system shellcheck shellcheck ;;
    python) python tests/requirements.txt ;;
    npm) system npm npm node ;;
    everything) npm_packages npm @modelcontextprotocol/server-everything ;;
    edge)
      conda wasm rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0
      npm_packages workerd workerd esbuild
      crate worker-build '^0.8'
      crate wasm-bindgen-cli "=$(grep -A1 '^name = "wasm-bindgen"$' functions/edge/Cargo.lock | cut -d'"' -f2 | tail -1)" ;;
    page)
      system chromium chromium && system firefox-esr firefox-esr && python tests/page/requirements.txt
      npm_packages page @modelcontextprotocol/ext-apps@2.2.0 @modelcontextprotocol/client esbuild oxlint typescript@5 uplot@1.6.32 ;;
    conformance) conda node nodejs=24 && PATH="$tools/node/bin:$PATH" npm_packages conformance @modelcontextprotocol/conformance@0.2.0-alpha.12 ;;
    peers)
      system nginx nginx-light nginx && system wrk wrk && system /usr/bin/time time gnu-time
      npm_packages peers prometheus-mcp@1.1.3 && python bench/requirements.txt ;;
    lab)
      with_libraries lab haproxy nginx nginx-light postgresql-15 postgresql-client-15 pgbouncer mariadb-server redis-server redis-tools \
        etcd-server prometheus-{postgres,mysqld,redis,nginx,blackbox,process,node}-exporter \
        golang-1.19-go golang-1.19-src golang-github-prometheus-client-golang-dev
      [ -x "$tools/sid/usr/bin/prometheus-redis-exporter" ] ||
        unpack sid prometheus-{postgres,pgbouncer,mysqld,redis,nginx,blackbox,process,node}-exporter
      conda traefik traefik
      python lab/requirements.txt
      npm_packages lab-node prom-client@15 mysql2@3 ioredis@5 @types/node@20 oxlint typescript@5
      scripts/lab-go.sh build -o "$tools/bin/lab-payments" lab/services/payments.go ;;
    mcpb) npm_packages mcpb @anthropic-ai/mcpb@2 ;;
    lambda) python functions/lambda/requirements.txt ;;
    checkers)
      python tests/infra/requirements.txt
      conda checkers opentofu terraform-provider-{aws,google,random} kubernetes-helm actionlint docker-compose ;;
    *) echo "nothing is known of $wanted" >&2; exit 2 ;;
  esac
done
