#!/bin/sh
# Plays, by the name under which it is called, each program that the scripts would use to look at or change a machine.
# The machine's state is the files in $STATE. Each change is a line in $STATE/changes.
name=${0##*/}
is() { [ -e "$STATE/$1" ]; }
change() { echo "$*" >>"$STATE/changes"; }
install() { for program; do ln -sf "$STAND_IN" "$BIN/$program"; done; }
make_venv() {
  mkdir -p "$1/bin"
  for program in python pip stoplab pytest; do ln -s "$STAND_IN" "$1/bin/$program"; done
}

case "$name $*" in
  "uname -sr") echo "$KERNEL" ;;
  "id -u") echo "$USER_ID" ;;
  "id -un") echo ann ;;
  "id -nG ann") if is member; then echo ann docker; else echo ann docker-users; fi ;;
  "getent group docker") ! is no-group ;;
  "sudo "*) ! is no-sudoer && shift && USER_ID=0 exec "$@" ;;
  "sg docker -c "*) is member && IN_GROUP=1 exec /bin/sh -c "$3" ;;
  "usermod "*) change "$name $*"; : >"$STATE/member" ;;

  "apt-cache show python3") is no-lists || echo "Version: $APT_PYTHON" ;;
  "apt-cache show docker-cli") echo "Version: 26.1.5" ;;
  "apt-cache show "*) exit 100 ;;
  "apt-get update"*) change "apt-get update"; rm -f "$STATE/no-lists" ;;
  "apt-get install"*)
    change "$name $*"
    for package; do
      case $package in
        docker.io) install dockerd ;;
        docker-cli) install docker ;;
        mmdebstrap) install mmdebstrap ;;
        python3-venv) install python3; rm -f "$STATE/no-venv" ;;
      esac
    done ;;

  "systemctl is-system-running") if is systemd; then echo running; else echo offline; exit 1; fi ;;
  "systemctl start docker" | "setsid "*) change "$name $*"; : >"$STATE/engine" ;;
  "docker info")
    is engine || { echo "${DOCKER_SAYS:-Cannot connect to the Docker daemon.}" >&2; exit 1; }
    [ "$USER_ID" = 0 ] || [ -n "$IN_GROUP" ] || { echo "permission denied" >&2; exit 1; } ;;
  "docker context show") echo "${CONTEXT:-default}" ;;
  "docker image inspect "*) is base-image ;;
  "docker compose version") ;;

  "python3 -c "*) ! is old-python && ! is no-venv ;;
  "python3 -m venv "*) change "python3 -m venv"; make_venv "$3" ;;
  "uv venv "*) ! is no-download && change "uv venv" && for last; do :; done && make_venv "$last" ;;
  "python -m pip install "*) change "pip install" ;;
  "python -B -c "*base_image*) change "base image as $USER_ID"; [ "$USER_ID" = 0 ] && : >"$STATE/base-image" ;;
  "python "*) ! is broken-venv ;;
  "stoplab "* | "pytest "*) printf '[%s]' "$name" "$@"; echo ;;
  *) change "unexpected: $name $*"; exit 1 ;;
esac
