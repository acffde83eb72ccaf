#!/usr/bin/env bash
# Records demonstrations, trains a policy on them, serves it, and evaluates it on other seeds.
set -euo pipefail

here=$(dirname "$0")
out=${1:-runs/policy}
demos=${DEMOS:-300} updates=${UPDATES:-8000} episodes=${EPISODES:-100}
python=${PYTHON:-$here/../../.venv/bin/python}
unseen=1000000:$((1000000 + episodes))
export OMP_NUM_THREADS=1 # the matrices are too small to share out

if [ -e "$out" ]; then
  echo "$out exists, and its scores are of other weights. Remove it, or name a new folder." >&2
  exit 2
fi

"$python" -m capd eval "$here/env.py" --agent reference --seeds "0:$demos" --out "$out/demos"
"$python" "$here/train.py" "$out/demos" "$out/weights.npz" --updates "$updates"

exec 3< <(exec "$python" -m capd policy serve "$here/policy.py:Policy" \
  --policy-arg "weights=$out/weights.npz" --listen 127.0.0.1:0)
trap "kill $!" EXIT
read -r -u 3 serving
url=$(grep -o 'ws://[0-9.:]*' <<<"$serving")

"$python" -m capd eval "$here/env.py" --agent "vla:$url" --seeds "$unseen" --out "$out/learned" --video
"$python" -m capd eval "$here/env.py" --agent random --seeds "$unseen" --out "$out/random"
