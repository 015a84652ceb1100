#!/usr/bin/env bash
# ruff on all code and tests, then import-linter and mypy on the source.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
PATH="$root/.venv/bin:$PATH"
ruff check .
ruff format --check .
# Neither can follow an editable install with several package folders, so lay them out as a wheel has them.
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
cp -rp src/stoplab "$layout"
cp -rp common configs defender emulation protos sensors stream traces "$layout/stoplab"
cd "$layout"
PYTHONPATH=$layout lint-imports "$root/pyproject.toml" --no-cache --no-logo
mypy --config-file "$root/pyproject.toml" --cache-dir "$root/.mypy_cache" -p stoplab
