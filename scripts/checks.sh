# Sourced by setup.sh. Finds out what set-up must do, and refuses if it cannot be done. Nothing here changes anything.
# `check_and_ask` leaves its findings in ENGINE, PYTHON_FROM and PACKAGES.
UV_PYTHON_VERSION=3.13

in_docker_group() { [[ " $(id -nG "$(id -un)") " == *" docker "* ]]; }
apt_version() { { apt-cache show "$1" 2>/dev/null || true; } | sed -n 's/^Version: //p'; }

# up, denied (it runs, but not for this user) or down.
engine_state() {
  local printed
  if printed=$(docker info 2>&1); then echo up
  elif [[ $printed == *"permission denied"* ]]; then echo denied
  else echo down
  fi
}

# Set-up installs and starts only Linux's own engine, and never beside another that the user has chosen.
check_engine() {
  ENGINE=$(engine_state)
  [ "$ENGINE" != up ] || return 0
  local context
  if [ -n "${DOCKER_HOST:-}" ]; then
    ! has docker || fail "No Docker engine answers at DOCKER_HOST=$DOCKER_HOST."
    ENGINE=elsewhere
    return
  fi
  case $(uname -sr) in
    Darwin*)
      has docker || fail "A lab on macOS needs Docker Desktop. Install it (brew install --cask docker-desktop), start it, and run this again."
      fail "No Docker engine answers. Start Docker Desktop (open -a Docker), and run this again." ;;
    Linux*-Microsoft) fail "WSL 1 cannot run Docker. In Windows, run: wsl --set-version ${WSL_DISTRO_NAME:-DISTRIBUTION} 2" ;;
    Linux*) ;;
    *) fail "No Docker engine answers, and this script can start one only on Linux. On Windows, run it in WSL 2." ;;
  esac
  if [ "$ENGINE" = denied ]; then
    getent group docker >/dev/null || fail "The Docker engine refuses $(id -un), and there is no docker group to join."
    return
  fi
  # Docker Desktop puts a stand-in for docker on the PATH of every WSL distribution, which says just this.
  if [[ $(docker info 2>&1) == *"WSL integration"* ]]; then
    fail "Start Docker Desktop in Windows, turn on its WSL integration for this distribution, and run this again."
  fi
  context=$(docker context show 2>/dev/null) || context=default
  [ "$context" = default ] || fail "The engine of the Docker context '$context' does not answer. Start it, or run: docker context use default"
}

is_suitable() { "$1" -c "import sys, $2; sys.exit(sys.version_info < (3, 11))" 2>/dev/null; }

python_with_venv() {
  local python
  # Debian's own python3 may be hidden behind an older one, such as pyenv's or conda's.
  for python in python3 python3.13 python3.12 python3.11 python3.14 $(type -ap python3); do
    if is_suitable "$python" ensurepip; then echo "$python"; return; fi
  done
  return 1
}

# python3-venv belongs to the distribution's python3, which on Ubuntu 22.04 is 3.10.
apt_python_is_old() {
  local old='^3\.([0-9]|10)\.'
  [[ $(apt_version python3) =~ $old ]]
}

refuse_python() {
  fail "Stoplab needs Python 3.11 or later with its venv module, and this machine has none.
Install uv, and run this again. It will then get Python $UV_PYTHON_VERSION for you:
  curl -LsSf https://astral.sh/uv/install.sh | sh
  export PATH=\$HOME/.local/bin:\$PATH"
}

check_python() {
  PYTHON_FROM=here
  if [ -x "$VENV/bin/pip" ]; then
    is_suitable "$VENV/bin/python" os || fail "$VENV has no working Python 3.11 or later. Remove it, and run this again."
    return
  fi
  [ -w "$VENV" ] || [[ ! -e $VENV && -w $ROOT ]] || fail "$(id -un) may not write to $VENV. Use a clone of your own."
  if python_with_venv >/dev/null; then return
  elif has apt-get && ! apt_python_is_old; then PYTHON_FROM=apt
  elif has uv; then PYTHON_FROM=uv
  else refuse_python
  fi
}

missing_packages() {
  [ "$PYTHON_FROM" != apt ] || echo python3-venv
  has docker || echo docker-cli
  if [ "$ENGINE" = down ]; then
    has dockerd || echo docker.io iptables
    if [ -e /sys/module/apparmor ] && ! has apparmor_parser; then echo apparmor; fi
  fi
  # Where these cannot be installed, the base image is pulled.
  if has apt-get && { is_root || has sudo; } && ! has_base_image; then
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

check_and_ask() {
  local for_root='' plan
  check_engine
  check_python
  PACKAGES=$(missing_packages "$1" | xargs)
  if [ -n "$PACKAGES" ]; then
    has apt-get || fail "This script installs with apt-get, which is not here. Install the likes of: $PACKAGES"
    for_root+="; install with apt-get: $PACKAGES"
  fi
  [ "$ENGINE" != down ] || for_root+="; start the Docker engine"
  if [[ $ENGINE == down || $ENGINE == denied ]] && ! is_root && ! in_docker_group; then
    for_root+="; add $(id -un) to the docker group, whose members can act as root"
  fi
  [ -z "$for_root" ] || is_root || has sudo || fail "sudo is not here. Have root do this, and run this again: ${for_root#; }."
  plan=$for_root
  [ "$PYTHON_FROM" != uv ] || plan="; get Python $UV_PYTHON_VERSION with uv$plan"
  [ -z "$plan" ] || consent "${plan#; }"
  [ -z "$for_root" ] || as_root true || fail "sudo refused. Have root do this, and run this again: ${for_root#; }."
}
