#!/usr/bin/env bash
# Fuzzes one format. It carries on past faults, and leaves a file for each in target/fuzz/faults.
#
#   tests/fuzz/run.sh TARGET [SECONDS]     fuzz, by default for ten minutes
#   tests/fuzz/run.sh TARGET FILE...       repeat some cases
#
# TARGET is dnk, onnx, tflite, paddle (merged v2 files), program (all later Paddle forms) or inputs
# (pictures, streams, frames, .npy files and labels).
# `seeds.py target/fuzz/corpora` gives it a far better start than the few seeds in tests/damaged.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
work=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")/fuzz
export DUNNOCK_FUZZ=$1 DUNNOCK_FUZZ_FOLDER=$(mktemp -d)
trap 'rm -r "$DUNNOCK_FUZZ_FOLDER"' EXIT
shift

RUSTC_BOOTSTRAP=1 cargo build -q --manifest-path "$root/tests/fuzz/Cargo.toml" --target-dir "$work"
# A copy, so that a later build does not disturb this run.
cp "$work/debug/fuzz" "$DUNNOCK_FUZZ_FOLDER"
fuzz=("$DUNNOCK_FUZZ_FOLDER/fuzz" -timeout=20 -rss_limit_mb=2048)
if [ -f "${1:-}" ]; then
    "${fuzz[@]}" "$@"
    exit
fi

longest=$([ "$DUNNOCK_FUZZ" = inputs ] && echo 4096 || echo 400000)
corpus=$work/corpora/$DUNNOCK_FUZZ
mkdir -p "$corpus" "$work/faults"
find "$root/tests" -name "*.$DUNNOCK_FUZZ" -size -64k -exec cp {} "$corpus" \;
"${fuzz[@]}" -fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 -max_len="$longest" \
    -max_total_time="${1:-600}" -artifact_prefix="$work/faults/$DUNNOCK_FUZZ-" "$corpus"
