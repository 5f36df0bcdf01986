#!/usr/bin/env bash
# Builds the firmware and boots it on an emulated Raspberry Pi 2. It needs targets/setup.sh, and a
# Python with onnx. DUNNOCK is the converter, and PROFILE is cargo's (default: release).
set -euo pipefail
cd "$(dirname "$0")/../.."
here=targets/bare-metal target=armv7a-none-eabihf profile=${PROFILE:-release}
out=${CARGO_TARGET_DIR:-target}/bare-metal
mkdir -p "$out"

python3 $here/make_model.py "$out"
${DUNNOCK:-cargo run -q --} convert "$out/model.onnx" -o "$out/model.bin"

# With no system to ask, the build decides whether NEON is used. rustc warns that the flag is unstable.
RUSTFLAGS=-Ctarget-feature=+neon cargo build -q --manifest-path $here/Cargo.toml \
    --profile "$profile" --target $target --target-dir "$out"
arm-linux-gnueabihf-gcc -mcpu=cortex-a7 -mfpu=neon-vfpv4 -marm -O2 -Wall -Wextra -Werror \
    -ffreestanding -fno-pie -no-pie -nostdlib -static -Wl,--gc-sections,--build-id=none \
    -Isrc/capi/include -Wa,-I"$out" -T $here/link.ld $here/start.S $here/main.c \
    "$out/$target/${profile/#dev/debug}/libdunnock.a" -o "$out/firmware.elf"

timeout 60 qemu-system-arm -M raspi2b -semihosting -display none -serial null -monitor none \
    -kernel "$out/firmware.elf" 2>&1
