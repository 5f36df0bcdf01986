"""Runs what `build.sh` built: behind the driver double, or with DUNNOCK_GPU=1 on real GPUs."""

import hashlib
import json
import os
import re
import shlex
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import nvidia.cuda_nvrtc
import nvidia.cuda_runtime
import pytest
from conftest import PROGRAM, ROOT, Dunnock, Refused

BUILD = PROGRAM.parent.parent / "cuda"
NVRTC = Path(nvidia.cuda_nvrtc.__path__[0]) / "lib"
REAL = os.environ.get("DUNNOCK_GPU") == "1"
double_only = pytest.mark.skipif(REAL, reason="it needs the double's settings or counters")

_NAMES = re.findall(r'"\.\./(kernels/\w+\.cu)"', (ROOT / "src/cuda/src/compile.rs").read_text())
SOURCE = "".join((ROOT / "src/cuda" / name).read_text() for name in _NAMES)
# Each kernel's name, with the constant that bounds its threads.
KERNELS = {name: bound for bound, name in re.findall(r"^KERNEL\((\w+)\)\s+(\w+)", SOURCE, re.M)}


@cache
def double():
    """Builds the double, and returns its folder."""
    sources = ROOT / "tests/cuda/double"
    text = SOURCE + "".join(path.read_text() for path in sorted(sources.iterdir()))
    folder = BUILD / f"double-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    if not (folder / "libcuda.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        entries = " ".join(f"ENTRY({name}, {bound})" for name, bound in KERNELS.items())
        (folder / "kernels.inc").write_text(f"{SOURCE}\n#define KERNELS {entries}\n")
        headers = Path(nvidia.cuda_runtime.__path__[0]) / "include"
        # A fortified longjmp refuses to change stacks.
        flags = [
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-U_FORTIFY_SOURCE",
            "-I",
            folder,
            "-I",
            headers,
        ]
        subprocess.run(
            ["g++", *flags, sources / "driver.cpp", "-o", folder / "libcuda.so"], check=True
        )
    return folder


@cache
def device_count():
    if not REAL:
        return 2
    return len(re.findall("^GPU", subprocess.check_output(["nvidia-smi", "-L"], text=True), re.M))


class Gpu(Dunnock):
    """The program with the CUDA backend. `counters` are the double's, from the last process."""

    def __init__(self, folder):
        super().__init__(folder)
        self.libraries = [*([] if REAL else [double()]), NVRTC, BUILD]
        self.settings = {"XDG_CACHE_HOME": str(BUILD / "cache")}
        self.counters = Counter()

    def start(self, *command):
        """Runs any program against the driver, and returns its standard output."""
        report = self.path(".json")
        inherited = os.environ.get("LD_LIBRARY_PATH", "").split(":") if REAL else []
        libraries = ":".join(filter(None, [*inherited, *map(str, self.libraries)]))
        settings = {"LD_LIBRARY_PATH": libraries, "DOUBLE_REPORT": str(report), **self.settings}
        words = [*shlex.split(os.environ.get("DUNNOCK_GPU_WRAPPER", "")), *map(str, command)]
        done = subprocess.run(
            words,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        self.counters = Counter(json.loads(report.read_text()) if report.exists() else {})
        self.log = done.stderr
        leaks = {name: count for name, count in self.counters.items() if name.startswith("live_")}
        assert not self.counters["violations"] and not any(leaks.values()), (leaks, done.stderr)
        if done.returncode == 1 and "panicked" not in done.stderr:
            raise Refused(done.stderr)
        assert done.returncode == 0, f"{shlex.join(words)}: {done.returncode}\n{done.stderr}"
        return done.stdout

    def call(self, *arguments):
        return self.start(BUILD / "dunnock", *arguments)

    def convert(self, source, *flags):
        # compute-sanitizer fails a process that never calls the driver.
        return Dunnock(self.folder).convert(source, *flags)

    def kernels(self, model, device=0):
        """The kernel of each layer, as the profile names them."""
        flags = ["--backend", f"cuda:{device}", "--runs", 1, "--warmup", 0, "--profile", "--json"]
        steps = json.loads(self.call("bench", model, *flags))["profile"]
        return [kernel for step in steps for kernel in step["kernel"].split(" + ")]
