#!/usr/bin/env python3
"""Estimate Dunnock's latency on each Raspberry Pi, beside its peers' estimates.

    compare.py ZOO [MODEL...] [--board NAME]... [--precision f32|f16|int8]

ZOO is a folder made by models/build_zoo.py. The peers' figures are those of peers.json, which
estimate_peer.py makes by the same method. int8 is calibrated on the model's own inputs.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import cycles  # noqa: E402
from boards import BOARDS  # noqa: E402

from program import CLASSIFIERS, build, convert, is_quantised, table  # noqa: E402

TARGETS = {"aarch64": "aarch64-unknown-linux-gnu", "arm": "armv7-unknown-linux-gnueabihf"}
COLUMNS = {
    "estimated_ms": "estimated ms",
    "core_ms": "core ms",
    "dram_mb": "DRAM MB",
    "four_cores_ms": "four cores ms",
}


def convert_at(precision: str, folder: Path, work: Path) -> Path:
    """Convert a zoo model with the host's program."""
    flags = [f"--precision={precision}"]
    if precision == "int8" and not is_quantised(folder):
        (samples := work / folder.name).mkdir()
        for index, file in enumerate(sorted(folder.glob("**/input_0.npy"))):
            shutil.copy(file, samples / f"{index}.npy")
        flags += [f"--calibrate={samples}", "--quantized-io"]
    return convert(build(), folder, work / f"{folder.name}.dnk", *flags)


def best_peer(board: str, model: str, precision: str) -> tuple[float, str] | None:
    """Return the least estimate among the peers, and whose it is."""
    rows = json.loads((HERE / "peers.json").read_text())
    wanted = (board, model, precision)
    found = [row for row in rows if (row["board"], row["model"], row["precision"]) == wanted]
    return min(((row["estimated_ms"], row["peer"]) for row in found), default=None)


def compare(name: str, files: dict[str, Path], precision: str) -> None:
    """Print one board's table."""
    board = BOARDS[name]
    program = build(TARGETS[board.arch])
    rows = []
    leads = []
    for model, file in files.items():
        command = [str(program), "bench", str(file), "--threads=1", "--warmup=0", "--runs={runs}"]
        inference = cycles.one_inference(board, cycles.SYSROOTS[board.arch], command)
        ours = cycles.estimate(board, inference)
        cells = [model, *(str(ours[key]) for key in COLUMNS), "", ""]
        if peer := best_peer(name, model, precision):
            leads.append(peer[0] / ours["estimated_ms"])
            cells[-2:] = [f"{peer[0]} ({peer[1]})", f"{leads[-1]:.2f}x"]
        rows.append(cells)
    print(table([name, *COLUMNS.values(), "best peer", "lead"], rows))
    print(f"geometric mean {statistics.geometric_mean(leads):.2f}x\n" if leads else "", flush=True)


def main() -> None:
    """Print a table for each board."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", metavar="ZOO", type=Path)
    parser.add_argument("models", metavar="MODEL", nargs="*", default=CLASSIFIERS)
    parser.add_argument("--board", action="append", choices=BOARDS, help="default: all")
    parser.add_argument("--precision", choices=["f32", "f16", "int8"], default="f32")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        files = {
            name: convert_at(args.precision, args.zoo / name, Path(work)) for name in args.models
        }
        for board in args.board or BOARDS:
            compare(board, files, args.precision)


if __name__ == "__main__":
    main()
