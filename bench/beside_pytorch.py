"""Times batch-1 MobileNet v2 in Dunnock and in PyTorch's eager mode, on one device.

Both start from an input in host memory and end with the output there. The weights are seeded.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dunnock", help="the program, built with the cuda feature")
    parser.add_argument("--device", default="cuda:0", help="cuda:N, or cpu")
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    warmup = 20

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    image = torch.randn(1, 3, 224, 224)
    # Without statistics from some data, the activations of an untrained network fade to nothing.
    network = torchvision.models.mobilenet_v2(
        norm_layer=lambda n: torch.nn.BatchNorm2d(n, momentum=1)
    )
    network(torch.randn(8, 3, 224, 224))
    expected = network.eval()(image).numpy()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.onnx.export(network, (image,), folder / "model.onnx", verbose=False)
        np.save(folder / "image.npy", image.numpy())
        backend = "auto" if arguments.device == "cpu" else arguments.device
        task = [folder / "model.onnx", folder / "image.npy", "--backend", backend, "--json"]
        subprocess.check_output([arguments.dunnock, "run", *task, "--output-dir", folder])
        error = np.abs(np.load(folder / "output_0.npy") - expected).max()
        if not error <= 1e-3 * np.abs(expected).max() + 1e-5:
            raise SystemExit(f"the outputs differ by {error}")
        counts = ["--runs", str(arguments.runs), "--warmup", str(warmup)]
        ours = json.loads(subprocess.check_output([arguments.dunnock, "bench", *task, *counts]))

    network.to(arguments.device)
    times = []
    for _ in range(warmup + arguments.runs):
        started = time.perf_counter()
        with torch.inference_mode():
            network(image.to(arguments.device)).cpu()
        times.append(1e3 * (time.perf_counter() - started))
    theirs = statistics.median(times[warmup:])

    print(f"Dunnock on {ours['backend']}: median {ours['median_ms']:.3f} ms")
    print(f"PyTorch {torch.__version__} on {arguments.device}: median {theirs:.3f} ms")
    print(f"speed-up: {theirs / ours['median_ms']:.2f}x")


if __name__ == "__main__":
    main()
