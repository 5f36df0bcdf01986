#!/usr/bin/env bash
# Builds the program, the C library and the session checks with the `cuda` feature, and copies them
# to target/cuda, where a later build without the feature leaves them alone.
#
#   tests/cuda/build.sh [--release]
set -euo pipefail
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}
profile=debug
[ "${1:-}" != --release ] || profile=release

cargo build -q --workspace --features cuda --bins --lib --examples "$@"
mkdir -p "$target/cuda"
cp --remove-destination "$target/$profile"/{dunnock,libdunnock.so,examples/cuda_sessions} "$target/cuda"
for soname in $(objdump -p "$target/cuda/libdunnock.so" | awk '$1 == "SONAME" { print $2 }'); do
    [ "$soname" = libdunnock.so ] || ln -sf libdunnock.so "$target/cuda/$soname"
done
