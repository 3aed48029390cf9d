"""Runs a recipe or its twin, and reads what it wrote."""

import argparse
import functools
import hashlib
import json
import math
import multiprocessing
import os
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import generated

from comparison.recipes import RECIPES, program_of

TWINS = Path(__file__).resolve().parent.parent / "pytorch"
WICK, AS_WRITTEN, TUNED = "Wick", "PyTorch as written", "PyTorch tuned"
# Both sides print it as their clocks start.
START_LINE = b"the results go to "
SECONDS_BETWEEN_SAMPLES = 0.05


class ProgramError(Exception):
    pass


class Sample(NamedTuple):
    seconds: float
    resident_bytes: int
    page_faults: int


@dataclass(frozen=True)
class Result:
    folder: Path
    # Only a run with a process of its own has these.
    peak_bytes: int = 0
    start_up_seconds: float = math.nan
    # On the clock of metrics.jsonl.
    samples: tuple[Sample, ...] = ()

    @property
    def first_line(self) -> str:
        return (self.folder / "stdout").read_text().partition("\n")[0]

    @property
    def weights_file(self) -> Path:
        return self.folder / "model.safetensors"

    def column(self, split: str, key: str) -> list[float]:
        records = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [record[key] for record in records if record["split"] == split]


def sample(pid: int) -> Sample:
    # The fields after the name, which may hold anything, start with the third of proc(5).
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return Sample(time.monotonic(), int(fields[21]) * os.sysconf("SC_PAGE_SIZE"), int(fields[7]) + int(fields[9]))


def run_afresh(command: Sequence[str], folder: Path, timeout: float, watched: bool = False) -> tuple[int, Result]:
    """Returns the exit status too."""
    launch, start = time.monotonic(), math.nan
    with (folder / "stderr").open("w") as stderr:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr)
    assert process.stdout is not None
    if watched:
        # Otherwise the sample at the start waits for a core, and counts part of a short first step.
        os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
    samples: list[Sample] = []
    ended = threading.Event()

    def watch() -> None:
        while watched and not ended.wait(SECONDS_BETWEEN_SAMPLES):
            samples.append(sample(process.pid))

    timer, watcher = threading.Timer(timeout, process.kill), threading.Thread(target=watch)
    timer.start()
    watcher.start()
    try:
        with process.stdout, (folder / "stdout").open("wb") as stdout:
            for line in process.stdout:
                if math.isnan(start) and line.startswith(START_LINE):
                    start = time.monotonic()
                    if watched:
                        samples.append(sample(process.pid))
                stdout.write(line)
        ended.set()
        watcher.join()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    finally:
        ended.set()
        timer.cancel()
        process.kill()
    since_start = tuple(taken._replace(seconds=taken.seconds - start) for taken in sorted(samples))
    return process.returncode, Result(folder, usage.ru_maxrss * 1024, start - launch, since_start)


def become_script(arguments: list[str], folder: Path, cores: set[int]) -> None:
    os.sched_setaffinity(0, cores)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with (folder / name).open("w") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = arguments
    sys.path.insert(0, str(Path(arguments[0]).parent))
    runpy.run_path(arguments[0], run_name="__main__")


def run_forked(command: Sequence[str], folder: Path, timeout: float) -> tuple[int, Result]:
    """The same for a Python script, from a server that imports PyTorch only once. It measures no memory."""
    # An import that asked CUDA's runtime for a GPU would leave the forked processes without one.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchvision"])
    process = context.Process(target=become_script, args=(list(command[1:]), folder, os.sched_getaffinity(0)))
    process.start()
    try:
        process.join(timeout)
    finally:
        process.kill()
        process.join()
    assert process.exitcode is not None
    return process.exitcode, Result(folder)


@functools.cache
def generate(name: str, scratch: Path) -> Path:
    folder = scratch / f"generated-{name}"
    folder.mkdir()
    generated.SETS[name](folder)
    return folder


def program(options: argparse.Namespace, name: str) -> Path:
    path = options.build / "bin" / name
    if not path.exists():
        raise ProgramError(f"{path} is missing; run `make bench-programs`, or give --build")
    return path


def output_of(*command: object, threads: int | None, timeout: float) -> str:
    words = [str(word) for word in command]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    try:
        ended = subprocess.run(words, capture_output=True, text=True, env=environment, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise ProgramError(f"{shlex.join(words)} was killed (--timeout is {timeout} s)") from None
    if ended.returncode != 0:
        raise ProgramError(f"{shlex.join(words)} ended with {ended.returncode}\n{ended.stderr[-2000:]}".rstrip())
    return ended.stdout


def measure_peaks(options: argparse.Namespace) -> dict[str, float]:
    """The CPU's FLOP/s under "fp32" and "bf16", and its memory's bandwidth under "bytes"."""
    wick_bench = program(options, "wick-bench")
    return json.loads(output_of(wick_bench, "--peak", threads=options.threads, timeout=options.timeout))


class Runner:
    """Runs either side of one variant of a recipe with the same flags, each time into a new folder."""

    def __init__(self, options: argparse.Namespace, name: str, scratch: Path, variant: int = 0) -> None:
        self.options, self.name, self.scratch = options, name, scratch
        self.recipe = RECIPES[name]
        self.variant = self.recipe.variants[variant]
        twin: list[object] = [sys.executable, TWINS / f"{program_of(name)}.py"]
        self.wick = program(options, f"wick-{program_of(name)}")
        self.programs: dict[str, list[object]] = {WICK: [self.wick], AS_WRITTEN: twin, TUNED: twin}
        self.data: Path
        if options.data is None:
            self.data = generate(self.variant.data, scratch)
        elif len(options.recipes) > 1 or (options.finds_set and (options.data / self.variant.data).is_dir()):
            self.data = options.data / self.variant.data
        else:
            self.data = options.data
        self.folders: list[Path] = []

    def new_folder(self) -> Path:
        self.folders.append(Path(tempfile.mkdtemp(dir=self.scratch)))
        return self.folders[-1]

    def run(self, side: str, *flags: object, measured: bool = False, watched: bool = False) -> Result:
        """A run that is `measured` has a process that shares nothing. One of Wick that is `watched` has samples."""
        options = self.options
        shared = [*self.recipe.data_flags(self.data), "--device", options.device, "--threads", options.threads]
        words = [str(word) for word in (*shared, *self.variant.flags, *flags, *options.flags)]
        if side == WICK or options.keep is None:
            return self.run_into_new_folder(side, words, measured, watched)
        sources = [path.read_text() for path in sorted(TWINS.glob("*.py"))]
        files = [(str(path), path.stat().st_size) for path in sorted(self.data.rglob("*")) if path.is_file()]
        key = repr((words, sources, files, metadata.version("torch")))
        kept = options.keep / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
        if not kept.exists():
            partial = kept.with_suffix(".partial")
            shutil.copytree(self.run_into_new_folder(side, words, measured).folder, partial, dirs_exist_ok=True)
            partial.rename(kept)
        return Result(kept)

    def run_into_new_folder(self, side: str, words: Sequence[str], measured: bool, watched: bool = False) -> Result:
        folder, timeout = self.new_folder(), self.options.timeout
        command = [*map(str, self.programs[side]), "--out", str(folder), *words]
        if measured or side == WICK:
            status, result = run_afresh(command, folder, timeout, watched)
        else:
            status, result = run_forked(command, folder, timeout)
        if status != 0:
            killed = status == -signal.SIGKILL
            ending = f"was killed (--timeout is {timeout} s)" if killed else f"ended with {status}"
            raise ProgramError(f"{shlex.join(command)} {ending}\n{(folder / 'stderr').read_text()[-2000:]}".rstrip())
        return result

    def remove_folders(self) -> None:
        """A float64 checkpoint of ResNet-50 has 570 MB."""
        while self.folders:
            shutil.rmtree(self.folders.pop())

    def chosen(self, *names: str) -> list[object]:
        """As flags, those of the comparison's options that the user has given."""
        values = {name: getattr(self.options, name.replace("-", "_")) for name in names}
        return [word for name, value in values.items() if value for word in (f"--{name}", value)]


def report(passed: bool, text: str) -> bool:
    print(f"{'ok    ' if passed else 'FAILED'}  {text}", flush=True)
    return passed
