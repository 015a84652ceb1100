#!/usr/bin/env bash
# Sets up, and runs the whole loop on the small lab. Usage: scripts/demo.sh [--yes] [options of `stoplab demo`]
source "$(dirname "$0")/setup.sh"
set_up -- "$@"
with_arguments exec stoplab demo
