"""One image at a time through optimize_for_inference, eager PyTorch and ONNX Runtime."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from comparison.runner import TWINS, WICK, ProgramError, program
from comparison.speed_table import table
from comparison.timing import spread

MODELS = ("resnet18", "resnet50", "mobilenet_v3_large", "efficientnet_b0", "convnext_tiny", "vit_b_16")
PYTORCH, RUNTIME = "PyTorch", "ONNX Runtime"
MEAN_TARGETS = {PYTORCH: 2.2, RUNTIME: 1.25}
WORST_TARGET, START_TARGET = 0.9, 10
# Of the largest logit.
TOLERANCE = 1e-3
# The threads of the side that has just run spin for a while, which in LLVM's OpenMP is 0.2 seconds.
SECONDS_BETWEEN_TURNS = 0.25


class Server:
    """A program that answers each line with a line."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def read(self) -> list[str]:
        assert self.process.stdout is not None
        if words := self.process.stdout.readline().split():
            return words
        raise ProgramError(f"{self.process.args!r} ended with status {self.process.wait()}")

    def ask(self, line: str) -> list[str]:
        print(line, file=self.process.stdin, flush=True)
        return self.read()


@contextlib.contextmanager
def serving(options: argparse.Namespace, *command: object) -> Iterator[Server]:
    environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        timer = threading.Timer(options.timeout, process.kill)
        timer.start()
        try:
            yield Server(process)
        finally:
            timer.cancel()
            process.kill()


def arguments_for(name: str, folder: Path) -> list[object]:
    return [name, folder / name / "weights.safetensors", folder / name / "image.safetensors"]


def call_times(options: argparse.Namespace, twin: Server, name: str, folder: Path) -> dict[str, list[float]]:
    """Each side's seconds in each round. The sides must agree on the logits."""
    twin.ask(name)
    with serving(options, program(options, "wick-bench-inference"), *arguments_for(name, folder)) as wick:
        wick.read()
        sides = {PYTORCH: (twin, "pytorch"), WICK: (wick, ""), RUNTIME: (twin, "onnxruntime")}
        times: dict[str, list[float]] = {side: [] for side in sides}
        logits: dict[str, list[float]] = {}
        for _ in range(options.repeats):
            for side, (server, runtime) in sides.items():
                time.sleep(SECONDS_BETWEEN_TURNS)
                seconds, *logits[side] = map(float, server.ask(f"{runtime} {options.seconds}"))
                times[side].append(seconds)
    allowed = TOLERANCE * max(map(abs, logits[PYTORCH]))
    for side in (WICK, RUNTIME):
        if not all(abs(a - b) < allowed for a, b in zip(logits[side], logits[PYTORCH], strict=True)):
            raise ProgramError(f"{side} and PyTorch differ on the logits of {name}")
    return times


def start_times(options: argparse.Namespace, folder: Path) -> dict[str, list[float]]:
    """Seconds from the launch of a process to ResNet-18's first prediction."""
    commands: dict[str, list[object]] = {
        WICK: [program(options, "wick-bench-inference")],
        PYTORCH: [sys.executable, TWINS / "first_prediction.py"],
    }
    times: dict[str, list[float]] = {side: [] for side in commands}
    for _ in range(options.repeats):
        for side, command in commands.items():
            launch = time.monotonic()
            with serving(options, *command, *arguments_for("resnet18", folder)) as server:
                server.read()
                times[side].append(time.monotonic() - launch)
    return times


def ratios(times: dict[str, list[float]], side: str) -> list[float]:
    return [theirs / ours for theirs, ours in zip(times[side], times[WICK], strict=True)]


def time_cells(title: str, times: dict[str, list[float]]) -> dict[str, str]:
    row = {"Model": title, "Wick, ms": f"{1000 * statistics.median(times[WICK]):.2f}"}
    for side in MEAN_TARGETS:
        row[f"{side}, ms"] = f"{1000 * statistics.median(times[side]):.2f}" if side in times else ""
        row[f"Ratio to {side}"] = spread(ratios(times, side), ".2f") if side in times else ""
    return row


def target_rows(calls: Sequence[dict[str, list[float]]], start: dict[str, list[float]]) -> list[dict[str, str]]:
    medians = {side: [statistics.median(ratios(times, side)) for times in calls] for side in MEAN_TARGETS}
    figures = [
        *((f"Geometric mean to {s}", statistics.geometric_mean(medians[s]), t) for s, t in MEAN_TARGETS.items()),
        (f"Worst model to {RUNTIME}", min(medians[RUNTIME]), WORST_TARGET),
        (f"First prediction to {PYTORCH}", statistics.median(ratios(start, PYTORCH)), START_TARGET),
    ]
    return [
        {"Ratio": title, "Measured": f"{value:.2f}", "Target": f"{target}, {'met' if value >= target else 'missed'}"}
        for title, value, target in figures
    ]


def inference(options: argparse.Namespace, scratch: Path) -> bool:
    """Batch 1 in float32, beside eager PyTorch and ONNX Runtime, and the time to the first prediction."""
    folder = options.keep or scratch
    with serving(options, sys.executable, TWINS / "inference.py", folder) as twin:
        calls = {name: call_times(options, twin, name, folder) for name in options.models}
    rows = [time_cells(f"`{name}`", times) for name, times in calls.items()]
    targets = []
    if set(calls) == set(MODELS):
        start = start_times(options, folder)
        rows.append(time_cells("`resnet18`, from launch to the first prediction", start))
        targets = target_rows(list(calls.values()), start)
    report = "\n".join(table(part) for part in (rows, targets) if part)
    print(report, end="")
    if options.out is not None:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "inference.md").write_text(report)
    return all(row["Target"].endswith("met") for row in targets)
