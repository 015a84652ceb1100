#!/usr/bin/env bash
# Sets up, and runs every test. Usage: scripts/test.sh [--yes] [options of pytest]
source "$(dirname "$0")/setup.sh"
set_up kafka tests -- "$@"
cd "$ROOT"
python -c "from stoplab.emulation.images import lab_image; lab_image(print)"
stoplab cluster build
with_arguments exec pytest
