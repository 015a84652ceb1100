#!/usr/bin/env bash
# Removes all your labs, and Kafka and Spark. Usage: scripts/down.sh [--name LAB]
source "$(dirname "$0")/setup.sh"
if [ -z "${DOCKER_HOST:-}" ] && [ "$(engine_state)" = down ] || ! has docker; then
  say "No Docker engine is running, so no lab is."
  exit 0
fi
set_up -- "$@"
[[ ${ARGUMENTS[*]-} == *--name* ]] || ARGUMENTS+=(--all)
with_arguments exec stoplab down
