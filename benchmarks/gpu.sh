#!/usr/bin/env bash
# Everything that needs a GPU: its tests, the speed table of docs/benchmarks.md, and two whole runs.
#
#   OTA_HARNESS_DATA=... bash benchmarks/gpu.sh
set -euo pipefail
cd "$(dirname "$0")/.."

python -c 'import torch; print(torch.cuda.get_device_name())'
python -m pytest -q -k "gpu or cuda" tests/step tests/models
python -m benchmarks.detector_speed ratios --device cuda --model small --model full --rounds 2

runs=$(mktemp -d)
trap 'rm -r "$runs"' EXIT
for session in demo grid; do
    TIMEFORMAT="$session: %1R s"
    time python -m harness run "sessions/$session.yaml" --out "$runs/$session" > /dev/null
done
