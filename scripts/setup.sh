# Sourced by the other scripts. `set_up FEATURE... -- ARGUMENT...` installs what is missing and starts the engine.
# It makes its checks and asks before the first change, or does not ask if --yes is among the arguments.
# All of this must run under macOS's bash 3.2 and BSD tools.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
ARGUMENTS=()
YES=
# An ordinary user's PATH lacks the folders of dockerd and iptables. The tests set STOPLAB_SBIN to hide them.
PATH=$PATH:${STOPLAB_SBIN-/usr/sbin:/sbin}

say() { echo "$*" >&2; }
fail() { say "Error: $*"; exit 2; }
has() { command -v "$1" >/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }
has_base_image() { docker image inspect stoplab-base:trixie >/dev/null 2>&1; }

as_root() {
  if is_root; then "$@"; else sudo --preserve-env=DOCKER_HOST,http_proxy,https_proxy,no_proxy "$@"; fi
}

# Runs a command with the script's arguments but --yes. Before bash 4.4, `set -u` takes an empty array for unset.
with_arguments() { "$@" ${ARGUMENTS[@]+"${ARGUMENTS[@]}"}; }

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

source "$ROOT/scripts/checks.sh"

install_packages() {
  [ -n "$PACKAGES" ] || return 0
  say "Installing $PACKAGES"
  as_root apt-get update -qq >/dev/null || true  # one broken source of somebody else's is no reason to give up
  # On a machine with no Python and no package lists, this could not be known before.
  [ "$PYTHON_FROM" != apt ] || ! apt_python_is_old || refuse_python
  # Debian 13 has the client in a package of its own, and Ubuntu has another name for the current Compose.
  [ -n "$(apt_version docker-cli)" ] || PACKAGES=${PACKAGES/docker-cli/docker.io}
  [ -z "$(apt_version docker-compose-v2)" ] || PACKAGES=${PACKAGES/docker-compose/docker-compose-v2}
  # shellcheck disable=SC2086
  quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates $PACKAGES
}

start_engine() {
  # Under systemd, installing the engine has started it.
  [ "$ENGINE" = down ] && ! as_root docker info >/dev/null 2>&1 || return 0
  say "Starting the Docker engine"
  local log=/var/log/dockerd.log deadline=$((SECONDS + 120))
  if has systemctl && [ "$(systemctl is-system-running 2>/dev/null)" != offline ]; then
    log="journalctl -u docker"
    as_root systemctl start docker || fail "The Docker engine did not start. See $log."
  else
    # A relative parent keeps the containers under this machine's own limits.
    as_root setsid -f sh -c "exec dockerd --cgroup-parent stoplab-engine >>$log 2>&1 </dev/null"
  fi
  until as_root docker info >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || fail "The Docker engine did not start. See $log."
    sleep 0.2
  done
}

# `sg` hands its command to sh, which does not know the quoting of bash's printf %q.
quoted_for_sh() {
  local word quote="'\\''"
  for word in "$@"; do printf "'%s' " "${word//\'/$quote}"; done
}

# A new group counts only from the next login, so the script starts over under `sg`.
enter_docker_group() {
  [ "$ENGINE" != up ] && [ "$(engine_state)" != up ] || return 0
  [ "$ENGINE" != elsewhere ] || fail "No Docker engine answers at DOCKER_HOST=$DOCKER_HOST."
  [ -z "${STOPLAB_REGROUPED:-}" ] || fail "The docker group does not give access to the engine."
  in_docker_group || as_root usermod -aG docker "$(id -un)"
  has sg || fail "This shell is not yet in the docker group. Log in again, and run this once more."
  say "This shell is not yet in the docker group. To run stoplab yourself, log in again or run: newgrp docker"
  STOPLAB_REGROUPED=1 exec sg docker -c "$(with_arguments quoted_for_sh "$BASH" "$0" ${YES:+--yes})"
}

install_stoplab() {
  local target=$ROOT stamp=$VENV/.stoplab-base wanted
  if [[ $1 == *tests* ]]; then target="${ROOT}[dev]" stamp=$VENV/.stoplab-dev; fi
  wanted=$({ cat "$ROOT/pyproject.toml" "$ROOT/constraints.txt"; echo "$ROOT"; } | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
  say "Installing Stoplab's Python packages into $VENV"
  [ -x "$VENV/bin/pip" ] || quietly "$(python_with_venv)" -m venv "$VENV"
  quietly "$VENV/bin/python" -m pip install --no-compile --constraint "$ROOT/constraints.txt" --editable "$target"
  "$VENV/bin/python" -m compileall -qq -j0 "$VENV/lib" || true  # on every core, where pip would use one
  echo "$wanted" >"$stamp"
}

# mmdebstrap needs root on most machines, which the stoplab command never asks for.
make_base_image() {
  ! is_root && has mmdebstrap && has sudo && ! has_base_image || return 0
  local make=("$VENV/bin/python" -B -c "from stoplab.common.engine import base_image; base_image()")
  say "Making the Debian base image"
  "${make[@]}" 2>/dev/null && return 0
  say "It could be neither made as $(id -un) nor pulled, so mmdebstrap must run as root."
  consent "run mmdebstrap as root"
  quietly as_root "${make[@]}"
}

set_up() {
  local features='' argument
  while [ "$1" != -- ]; do features+=" $1"; shift; done
  shift
  for argument in "$@"; do
    case $argument in --yes | -y) YES=1 ;; *) ARGUMENTS+=("$argument") ;; esac
  done
  check_and_ask "$features ${ARGUMENTS[*]-}"
  # This download may fail, so it comes before any change to the system.
  [ "$PYTHON_FROM" != uv ] || quietly uv venv --seed --allow-existing --python "$UV_PYTHON_VERSION" "$VENV"
  install_packages
  start_engine
  enter_docker_group
  install_stoplab "$features"
  # An editable install compiles nothing, and where PYTHONDONTWRITEBYTECODE is set, every command would do it again.
  "$VENV/bin/python" -m compileall -q "$ROOT"/{src,common,configs,defender,emulation,protos,sensors,stream,traces} >/dev/null || true
  make_base_image
  PATH=$VENV/bin:$PATH
}
