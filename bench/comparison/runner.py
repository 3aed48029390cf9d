"""Runs a recipe or its twin, and reads what it wrote."""

import argparse
import functools
import hashlib
import json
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
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import generated

from comparison.recipes import RECIPES

TWINS = Path(__file__).resolve().parent.parent / "pytorch"
WICK, AS_WRITTEN, TUNED = "Wick", "PyTorch as written", "PyTorch tuned"


class ProgramError(Exception):
    pass


@dataclass(frozen=True)
class Result:
    folder: Path
    peak_bytes: int

    @property
    def first_line(self) -> str:
        return (self.folder / "stdout").read_text().partition("\n")[0]

    @property
    def weights_file(self) -> Path:
        return self.folder / "model.safetensors"

    def column(self, split: str, key: str) -> list[float]:
        records = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [record[key] for record in records if record["split"] == split]


def run_afresh(command: Sequence[str], folder: Path, timeout: float) -> tuple[int, int]:
    """Returns the exit status, and the peak memory in bytes."""
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    timer = threading.Timer(timeout, process.kill)
    timer.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    finally:
        timer.cancel()
        process.kill()
    return process.returncode, usage.ru_maxrss * 1024


def become_script(arguments: list[str], folder: Path) -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with (folder / name).open("w") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = arguments
    sys.path.insert(0, str(Path(arguments[0]).parent))
    runpy.run_path(arguments[0], run_name="__main__")


def run_forked(command: Sequence[str], folder: Path, timeout: float) -> tuple[int, int]:
    """The same for a Python script, from a server that imports PyTorch only once. It measures no memory."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torchvision"])
    process = context.Process(target=become_script, args=(list(command[1:]), folder))
    process.start()
    try:
        process.join(timeout)
    finally:
        process.kill()
        process.join()
    assert process.exitcode is not None
    return process.exitcode, 0


@functools.cache
def generate(name: str, scratch: Path) -> Path:
    folder = scratch / f"generated-{name}"
    folder.mkdir()
    generated.SETS[name](folder)
    return folder


class Runner:
    """Runs either side of one variant of a recipe with the same flags, each time into a new folder."""

    def __init__(self, options: argparse.Namespace, name: str, scratch: Path, variant: int = 0) -> None:
        self.options, self.name, self.scratch = options, name, scratch
        self.recipe = RECIPES[name]
        self.variant = self.recipe.variants[variant]
        twin = [sys.executable, TWINS / f"{name}.py"]
        wick = options.build / "bin" / f"wick-{name}"
        if not wick.exists():
            raise ProgramError(f"{wick} is missing; run `make build`, or give --build")
        self.programs = {WICK: [wick], AS_WRITTEN: twin, TUNED: [*twin, "--tuned"]}
        self.data: Path
        if options.data is None:
            self.data = generate(self.variant.data, scratch)
        else:
            self.data = options.data if options.recipe else options.data / self.variant.data
        self.folders: list[Path] = []

    def new_folder(self) -> Path:
        self.folders.append(Path(tempfile.mkdtemp(dir=self.scratch)))
        return self.folders[-1]

    def run(self, side: str, *flags: object, measured: bool = False) -> Result:
        """A run that is `measured` has a process that shares nothing."""
        options = self.options
        shared = [*self.recipe.data_flags(self.data), "--device", options.device, "--threads", options.threads]
        words = [str(word) for word in (*shared, *self.variant.flags, *flags, *options.flags)]
        if side == WICK or options.keep is None:
            return self.run_into_new_folder(side, words, measured)
        kept = options.keep / f"{self.name}-{hashlib.sha256(shlex.join(words).encode()).hexdigest()[:12]}"
        if not kept.exists():
            partial = kept.with_suffix(".partial")
            shutil.copytree(self.run_into_new_folder(side, words, measured).folder, partial, dirs_exist_ok=True)
            partial.rename(kept)
        return Result(kept, peak_bytes=0)

    def run_into_new_folder(self, side: str, words: Sequence[str], measured: bool) -> Result:
        folder, timeout = self.new_folder(), self.options.timeout
        command = [*map(str, self.programs[side]), "--out", str(folder), *words]
        status, peak_bytes = (run_afresh if measured or side == WICK else run_forked)(command, folder, timeout)
        if status != 0:
            killed = status == -signal.SIGKILL
            ending = f"was killed (--timeout is {timeout} s)" if killed else f"ended with {status}"
            raise ProgramError(f"{shlex.join(command)} {ending}\n{(folder / 'stderr').read_text()[-2000:]}".rstrip())
        return Result(folder, peak_bytes)

    def run_both(self, *flags: object) -> tuple[Result, Result]:
        return self.run(WICK, *flags), self.run(AS_WRITTEN, *flags)

    def chosen(self, *names: str) -> list[object]:
        """As flags, those of the comparison's options that the user has given."""
        values = {name: getattr(self.options, name.replace("-", "_")) for name in names}
        return [word for name, value in values.items() if value for word in (f"--{name}", value)]


def report(passed: bool, text: str) -> bool:
    print(f"{'ok    ' if passed else 'FAILED'}  {text}", flush=True)
    return passed
