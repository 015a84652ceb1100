# Sourced by the other scripts. `set_up FEATURE... -- ARGUMENT...` installs what is missing and starts the engine.
# It asks before it changes the system, unless --yes is among the arguments. The others are left in ARGUMENTS.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
ARGUMENTS=()
YES=
# An ordinary user's PATH lacks the folders of dockerd and iptables.
PATH=$PATH:/usr/sbin:/sbin

say() { echo "$*" >&2; }
fail() { say "Error: $*"; exit 2; }
has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
engine_answers() { docker info >/dev/null 2>&1; }

consent() {
  [ -z "$YES" ] || return 0
  local answer=
  printf 'May I %s? [y/N] ' "$1" >&2
  read -r answer || true
  [[ $answer == [yY]* ]] || fail "That was not allowed, so it was not done. Do it yourself, or run again with --yes."
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local printed
  printed=$("$@" 2>&1) || { say "$printed"; fail "This failed: $*"; }
}

python_with() {
  local python
  for python in python3 python3.13 python3.12 python3.11 /usr/bin/python3; do
    if "$python" -c "import sys, $1; sys.exit(sys.version_info < (3, 11))" 2>/dev/null; then echo "$python"; return; fi
  done
  return 1
}

missing_packages() {
  [ -x "$VENV/bin/pip" ] || python_with ensurepip >/dev/null || echo python3-venv
  if ! engine_answers && ! has dockerd && [ -z "${DOCKER_HOST:-}" ]; then echo docker.io iptables; fi
  has docker || echo docker-cli
  if [ -e /sys/module/apparmor ] && ! has apparmor_parser && ! engine_answers; then echo apparmor; fi
  if has apt-get && ! docker image inspect stoplab-base:trixie >/dev/null 2>&1; then
    has mmdebstrap || echo mmdebstrap
    [ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || echo debian-archive-keyring
  fi
  if [[ $1 == *kafka* ]] && ! has docker-compose && ! docker compose version >/dev/null 2>&1; then echo docker-compose; fi
  if [[ $1 == *tests* ]]; then
    has chromium || echo chromium fonts-dejavu-core
    has linux.uml || echo user-mode-linux
    has tc || echo iproute2
    has fping || echo fping
    has modprobe || echo kmod
  fi
}

install_packages() {
  local packages
  packages=$(missing_packages "$1" | xargs)
  [ -n "$packages" ] || return 0
  has apt-get || fail "This script installs with apt-get, which is not here. Install the likes of: $packages"
  consent "install with apt-get: $packages"
  say "Installing $packages"
  as_root apt-get update -qq >/dev/null || true  # one broken source of somebody else's is no reason to give up
  # Debian 13 has the client in a package of its own, and Ubuntu has another name for the current Compose.
  apt-cache show docker-cli 2>/dev/null | grep -q '^Version' || packages=${packages/docker-cli/docker.io}
  ! apt-cache show docker-compose-v2 2>/dev/null | grep -q '^Version' || packages=${packages/docker-compose/docker-compose-v2}
  # shellcheck disable=SC2086
  quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates $packages
}

start_engine() {
  ! engine_answers || return 0
  [ -z "${DOCKER_HOST:-}" ] || fail "No Docker engine answers at DOCKER_HOST=$DOCKER_HOST."
  if [[ $(docker info 2>&1) != *"permission denied"* ]]; then
    consent "start the Docker engine"
    say "Starting the Docker engine"
    if [ -d /run/systemd/system ]; then
      as_root systemctl start docker
    else
      # A relative parent keeps the containers under this machine's own limits.
      as_root setsid -f sh -c 'exec dockerd --cgroup-parent stoplab-engine >>/var/log/dockerd.log 2>&1 </dev/null'
    fi
    for _ in $(seq 300); do as_root docker info >/dev/null 2>&1 && break || sleep 0.2; done
    as_root docker info >/dev/null 2>&1 || fail "The Docker engine did not start. See /var/log/dockerd.log or journalctl -u docker."
  fi
  ! engine_answers || return 0
  [ -z "${STOPLAB_REGROUPED:-}" ] || fail "The docker group does not give access to the engine."
  if ! id -nG "$(id -un)" | grep -qw docker; then
    consent "add $(id -un) to the docker group, whose members can act as root"
    as_root usermod -aG docker "$(id -un)"
  fi
  say "This shell is not yet in the docker group. To run stoplab yourself, log in again or run: newgrp docker"
  STOPLAB_REGROUPED=1 exec sg docker -c "$(printf '%q ' bash "$0" ${YES:+--yes} "${ARGUMENTS[@]}")"
}

install_stoplab() {
  local target=$ROOT stamp=$VENV/.stoplab-base wanted python
  if [[ $1 == *tests* ]]; then target="${ROOT}[dev]" stamp=$VENV/.stoplab-dev; fi
  wanted=$(cat "$ROOT/pyproject.toml" "$ROOT/constraints.txt" <(echo "$ROOT") | sha256sum)
  [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
  say "Installing Stoplab's Python packages into $VENV"
  if [ ! -x "$VENV/bin/pip" ]; then
    python=$(python_with ensurepip) || fail "Stoplab needs Python 3.11 or later, with its venv module."
    quietly "$python" -m venv "$VENV"
  fi
  quietly "$VENV/bin/python" -m pip install --constraint "$ROOT/constraints.txt" --editable "$target"
  echo "$wanted" >"$stamp"
}

# mmdebstrap needs root, which the stoplab command never asks for.
make_base_image() {
  [ "$(id -u)" != 0 ] && ! docker image inspect stoplab-base:trixie >/dev/null 2>&1 || return 0
  local make=("$VENV/bin/python" -B -c "from stoplab.engine import base_image; base_image()")
  say "Making the Debian base image"
  "${make[@]}" 2>/dev/null && return 0
  consent "run mmdebstrap as root, to make the base image"
  quietly as_root "${make[@]}"
}

set_up() {
  local features= argument
  while [ "$1" != -- ]; do features+=" $1"; shift; done
  shift
  for argument in "$@"; do
    case $argument in --yes | -y) YES=1 ;; *) ARGUMENTS+=("$argument") ;; esac
  done
  install_packages "$features ${ARGUMENTS[*]}"
  start_engine
  install_stoplab "$features"
  # An editable install compiles nothing, and where PYTHONDONTWRITEBYTECODE is set, every command would do it again.
  "$VENV/bin/python" -m compileall -q "$ROOT"/{stoplab,configs,defender,emulation,protos,sensors,stream} >/dev/null || true
  make_base_image
  PATH=$VENV/bin:$PATH
}
