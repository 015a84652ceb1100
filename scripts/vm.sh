#!/usr/bin/env bash
# Tries the last commit in QEMU, on a stock Debian 13 with systemd and cgroup v2, as an ordinary user with sudo.
# Usage: scripts/vm.sh FOLDER [--step 3s] [--port 2222] [--shell [COMMAND] | --stop]
# FOLDER keeps the guest's disk, so a later run goes on from what is installed. After a failure the guest stays up.
source "$(dirname "$0")/setup.sh"
source "$ROOT/tests/vm/machine.sh"
USAGE="Usage: scripts/vm.sh FOLDER [--step 3s] [--port 2222] [--shell [COMMAND] | --stop]"
STEP=3s PORT=2222 RESULTS=

# Each stage is a login of its own, so those after the first are in the docker group.
stage() {
  local began=$SECONDS verdict=passed
  say "== $1"
  # With a terminal, the command ends when this script is interrupted. The pipe keeps its output plain.
  guest -tt "stty -opost; set -o pipefail; cd stoplab && $2 </dev/null 2>&1 | cat" </dev/null || verdict=FAILED
  RESULTS+=$(printf '\n%s %6d s  %s' $verdict $((SECONDS - began)) "$1")
}

check() {
  local commit
  commit=$(git -C "$ROOT" rev-parse --short HEAD)
  boot
  guest 'mkdir -p stoplab && find stoplab -mindepth 1 -maxdepth 1 ! -name .venv -exec rm -rf {} +' </dev/null
  git -C "$ROOT" archive "$commit" | guest tar -x -C stoplab
  # A run that was interrupted may have left a lab.
  guest 'cd stoplab && if [ -x .venv/bin/stoplab ]; then scripts/down.sh --yes; fi' </dev/null || true
  stage "set-up and demo" "scripts/demo.sh --yes --step $STEP --steps 80"
  stage "doctor" ".venv/bin/stoplab doctor"
  stage "limits and NetEm" ".venv/bin/python -u tests/vm/limits_and_links.py $STEP"
  echo "Commit $commit, with steps of $STEP"
  guest bash stoplab/tests/vm/describe.sh </dev/null
  echo "$RESULTS"
  if [[ $RESULTS == *FAILED* ]]; then
    say "The guest is still up. Look inside with --shell, and end it with --stop."
    exit 1
  fi
  power_off
}

main() {
  [[ ${1:--} != -* ]] || fail "$USAGE"
  FOLDER=$1
  [[ $FOLDER == /* ]] || FOLDER=$PWD/$FOLDER
  shift
  while [ $# != 0 ]; do
    case $1 in
      --step) [[ ${2:-} =~ ^[0-9.]+m?s$ ]] || fail "--step takes a length such as 3s."; STEP=$2 ;;
      --port) [[ ${2:-} =~ ^[0-9]+$ ]] || fail "--port takes a number."; PORT=$2 ;;
      --shell) shift; boot; guest "$@"; exit ;;
      --stop) power_off; exit ;;
      *) fail "$USAGE" ;;
    esac
    shift 2
  done
  check
  exit
}

main "$@"
