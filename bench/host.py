#!/usr/bin/env python3
"""Time Dunnock beside other engines on this machine, be it a PC or a Raspberry Pi.

    host.py ZOO [MODEL...] [--threads N] [--rounds N] [--json FILE] [--brief]

ZOO is a folder made by models/build_zoo.py. Each engine runs in a fresh process, on the
model's real input, and all take turns for several rounds so that noise meets them alike.
A figure is the best of the rounds; a latency is the fastest run. Peers that are not
installed, or that give a wrong answer, are left out.
"""

import argparse
import importlib.util
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import peers
from program import CLASSIFIERS, build, convert, inputs_in, is_quantised, source_in, table

Row = dict[str, float]
KEYS = ("min_ms", "load_ms", "first_ms", "rss_growth_mib")


def run_measured(command: list[str]) -> tuple[str, float]:
    """Return a command's output and its peak resident memory in MiB."""
    timed = ["/usr/bin/time", "-f", "%M", *command]
    done = subprocess.run(timed, capture_output=True, text=True, check=True)
    return done.stdout, int(done.stderr.split()[-1]) / 1024


def measure_dunnock(program: Path, model: Path, folder: Path, threads: int, runs: int) -> Row:
    """Measure Dunnock as peers.py measures the others."""
    inputs = inputs_in(folder)
    flags = ["--json", f"--threads={threads}", f"--runs={runs}"]
    text, peak = run_measured([str(program), "bench", str(model), *inputs, *flags])
    report = json.loads(text)
    growth = peak - run_measured([str(program), "--version"])[1]
    return {**report, "first_ms": report["first_run_ms"], "rss_growth_mib": growth}


def prepare_peers(source: Path, meta: dict[str, Any], work: Path) -> dict[str, Path]:
    """Return the file that each usable peer loads."""
    prepared = {}
    for peer, (module, formats, _) in peers.PEERS.items():
        if source.suffix in formats and importlib.util.find_spec(module.partition(".")[0]):
            (work / peer).mkdir(exist_ok=True)
            converted = [work / peer / name for name in ("model.ncnn.param", "model.mnn")]
            cached = next((file for file in converted if file.exists()), None)
            try:
                prepared[peer] = cached or peers.convert(peer, source, meta, work / peer)
            except peers.PeerError as error:
                print(f"{source.parent.name}: {peer} is left out: {error}", file=sys.stderr)
    return prepared


def measure_peer(peer: str, path: Path, folder: Path, threads: int, seconds: float) -> Row | None:
    """Measure one peer, unless it fails or its answer is wrong."""
    with tempfile.NamedTemporaryFile("r") as result:
        flags = [f"--threads={threads}", f"--seconds={seconds}", "--worker", peer, str(path)]
        command = [sys.executable, peers.__file__, str(folder), *flags, result.name]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            return None
        row: Row = json.load(result)
    largest = max(np.abs(np.load(file)).max(initial=0) for file in folder.glob("expected_*.npy"))
    tolerance = 0.2 if is_quantised(folder) else 1e-3
    return row if row["max_error"] <= tolerance * largest + 1e-5 else None


def compare(program: Path, folder: Path, work: Path, args: argparse.Namespace) -> dict[str, Row]:
    """Return each engine's best figures for one model."""
    meta = json.loads((folder / "meta.json").read_text())
    source = source_in(folder)
    work.mkdir(parents=True, exist_ok=True)
    model = convert(program, folder, work / "model.dnk")
    prepared = prepare_peers(source, meta, work)
    latency = measure_dunnock(program, model, folder, args.threads, 3)["min_ms"]
    runs = int(1000 * args.seconds / latency) + 5
    rounds: dict[str, list[Row]] = {"dunnock": []}
    for _ in range(args.rounds):
        rounds["dunnock"].append(measure_dunnock(program, model, folder, args.threads, runs))
        for peer, path in prepared.items():
            if row := measure_peer(peer, path, folder, args.threads, args.seconds):
                rounds.setdefault(peer, []).append(row)
    return {
        engine: {key: min(row[key] for row in rows) for key in KEYS}
        for engine, rows in rounds.items()
    }


def summarise(results: dict[str, dict[str, Row]], threads: int) -> str:
    """Return one table of every latency, with the machine that it was measured on."""
    board = Path("/proc/device-tree/model")
    machine = board.read_text().strip("\0") if board.exists() else platform.processor() or "PC"
    engines = list(dict.fromkeys(engine for rows in results.values() for engine in rows))
    lines = []
    leads = []
    for name, rows in results.items():
        times = [f"{rows[engine]['min_ms']:.3f}" if engine in rows else "" for engine in engines]
        others = [row["min_ms"] for engine, row in rows.items() if engine != "dunnock"]
        if others:
            leads.append(min(others) / rows["dunnock"]["min_ms"])
        lines.append([name, *times, f"{leads[-1]:.2f}x" if others else ""])
    if leads:
        mean = statistics.geometric_mean(leads)
        lines.append(["geometric mean", *[""] * len(engines), f"{mean:.2f}x"])
    heading = f"{machine}, {platform.machine()}, {threads} thread(s), in milliseconds"
    return f"{heading}\n\n{table(['model', *engines, 'speed over the best peer'], lines)}"


def main() -> None:
    """Print a table for each model, and then one of them all."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("zoo", metavar="ZOO", type=Path)
    parser.add_argument("models", metavar="MODEL", nargs="*", default=CLASSIFIERS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each engine in a round")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures")
    parser.add_argument("--brief", action="store_true", help="print only the last table")
    args = parser.parse_args()
    program = Path(os.environ.get("DUNNOCK") or build())
    results = {}
    for name in args.models:
        work = (args.zoo / name).resolve() / "converted"
        rows = results[name] = compare(program, (args.zoo / name).resolve(), work, args)
        cells = [[engine, *(f"{row[key]:.3f}" for key in KEYS)] for engine, row in rows.items()]
        headings = [name, "latency ms", "load ms", "first run ms", "memory MiB"]
        if not args.brief:
            print(table(headings, cells), end="\n\n", flush=True)
    print(summarise(results, args.threads))
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
