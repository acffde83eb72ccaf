#!/usr/bin/env bash
# Leaves .venv ready, with every extra at its locked version. PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/system-packages.sh scripts/packages/image/*.txt scripts/packages/base.txt

supported() {
  "$1" -c 'import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null
}

make_venv() {
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if supported "$python"; then
      "$python" -m venv .venv
      return
    fi
  done
  # The system's Python is too old or too new, so uv fetches one.
  local tools
  tools=$(mktemp -d)
  { python3 -m venv "$tools" && "$tools/bin/pip" install --quiet uv &&
    "$tools/bin/uv" venv --quiet --seed --python "${PYTHON:-3.12}" .venv; } ||
    { echo "capd needs Python 3.11 to 3.13. Install one, and run: PYTHON=PATH make setup" >&2; exit 1; }
  rm -r "$tools"
}

stamp=.venv/installed
wanted=$(pwd | cat - pyproject.toml requirements.lock | cksum)
[ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || exit 0

echo "Installing capd in .venv"
[ -x .venv/bin/python ] || make_venv
[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet "$(grep '^uv==' requirements.lock)"
.venv/bin/uv pip install --quiet --python .venv --compile-bytecode -r requirements.lock -e .
echo "$wanted" >"$stamp"
