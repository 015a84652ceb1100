#!/usr/bin/env bash
# Writes the Python stubs of protos/*.proto into protos/, or into the folder given.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
PATH="$PWD/.venv/bin:$PATH"
protoc=(python -m grpc_tools.protoc -Istoplab/protos=protos)
"${protoc[@]}" --python_out="$out" --mypy_out=quiet:"$out" protos/*.proto
"${protoc[@]}" --grpc_python_out="$out" $(grep -l '^service' protos/*.proto)
cp "$out"/stoplab/protos/* "${1:-protos}"
