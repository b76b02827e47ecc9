#!/usr/bin/env bash
# On a machine with a card: run the GPU tests, run them again under compute-sanitizer, then time the GPU benchmarks.
# Arguments narrow the tests, as in `scripts/check_gpu.sh -k boosting`.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

"$python" -m skmlx info
"$python" -m pytest -q -m gpu tests/cuda "$@"
compute-sanitizer --error-exitcode 1 --report-api-errors no "$python" -m pytest -q -m gpu tests/cuda "$@"
for file in asv_bench/benchmarks/*gpu*.py; do
  "$python" asv_bench/compare.py "$(basename "$file" .py)"
done
