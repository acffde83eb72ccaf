#!/usr/bin/env bash
# Generates the stubs of protos/*.proto. With --check, fails if the committed ones differ.
set -euo pipefail
cd "$(dirname "$0")/.."

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
# An old generator keeps the floors on grpcio and protobuf low. Its pins clash with ours, so it
# runs in an environment of its own.
.venv/bin/uv tool run --quiet --python .venv/bin/python --from grpcio-tools==1.73.1 \
  python -m grpc_tools.protoc -Isrc \
  --python_out="$out" --pyi_out="$out" --grpc_python_out="$out" src/capd/protos/*.proto

if [ "${1:-}" = --check ]; then
  diff -r -x '*.proto' -x __init__.py -x __pycache__ protos "$out/capd/protos" ||
    { echo "The stubs do not match the protos: run 'make protos'." >&2; exit 1; }
else
  cp "$out"/capd/protos/* protos/
fi
