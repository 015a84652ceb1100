#!/usr/bin/env bash
# Sets up, and starts a lab with Kafka and Spark. Usage: scripts/up.sh [--yes] [LAB] [options of `stoplab up`]
source "$(dirname "$0")/setup.sh"
set_up kafka -- "$@"
with_arguments stoplab up --pipeline kafka --ids auto
say "To use the stoplab command in this shell: source $VENV/bin/activate"
