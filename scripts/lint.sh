#!/usr/bin/env bash
# ruff on all code and tests, then mypy on the source.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
PATH="$root/.venv/bin:$PATH"
ruff check .
ruff format --check .
# mypy cannot follow an editable install with several package folders, so lay them out as a wheel has them.
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
cp -rp stoplab "$layout"
cp -rp configs defender emulation protos sensors stream "$layout/stoplab"
cd "$layout"
mypy --config-file "$root/pyproject.toml" --cache-dir "$root/.mypy_cache" -p stoplab
