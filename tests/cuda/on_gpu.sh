#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: runs the CUDA tests on it, again under compute-sanitizer if that
# is installed, and then times MobileNet v2 beside PyTorch.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export DUNNOCK=$target/cuda/dunnock DUNNOCK_GPU=1 PATH=$target/gpu-venv/bin:$PATH

nvidia-smi --list-gpus
# A Jetson has its own build of PyTorch, which the environment inherits.
[ -x "$target/gpu-venv/bin/pip" ] || python3 -m venv --system-site-packages "$target/gpu-venv"
pip install -q --disable-pip-version-check -r tests/requirements.txt torch torchvision onnxscript
tests/cuda/build.sh --release

python -m pytest -q tests/cuda
if command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck synccheck; do
        DUNNOCK_GPU_WRAPPER="compute-sanitizer --tool $tool --error-exitcode 9 --log-file $target/$tool.log" \
            python -m pytest -q -x tests/cuda -k "every_kernel or crnn or sessions"
    done
else
    echo "compute-sanitizer is not installed, so its checks were left out" >&2
fi

# The same NVRTC as in the tests, unless the machine has one of its own.
nvrtc=$(python -c 'import nvidia.cuda_nvrtc as package; print(package.__path__[0])')/lib
LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nvrtc python bench/beside_pytorch.py "$DUNNOCK"
