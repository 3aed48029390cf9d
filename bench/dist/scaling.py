"""Times data-parallel steps of torchvision's ResNet-18 at 32 x 32, on the CPU with one thread a rank.

It gives the scaling from 1 to 2 ranks for Wick and for PyTorch's DDP, and Wick's step time by bucket size. It also
writes a trace for Perfetto. Exits with 1 if Wick scales less efficiently than PyTorch.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEFAULT_CAP_MB = 25
CAPS_MB = (1, 5, DEFAULT_CAP_MB, 100)
# DDP rebuilds its buckets in its second step.
WARM_UP_STEPS = 2


def time_in_turns(commands: Sequence[Sequence[object]], turns: int, trace: Path | None = None) -> list[list[float]]:
    """Each job's milliseconds for a step. They take turns step by step, as a machine's speed drifts within seconds."""
    environment = os.environ | {"WICK_TRACE": str(trace or "")}
    with ExitStack() as stack:
        pipe = subprocess.PIPE
        jobs = [
            stack.enter_context(subprocess.Popen([*map(str, words)], stdin=pipe, stdout=pipe, env=environment))
            for words in commands
        ]
        times: list[list[float]] = [[] for _ in jobs]
        for _ in range(WARM_UP_STEPS + turns):
            for job, job_times in zip(jobs, times, strict=True):
                assert job.stdin and job.stdout
                job.stdin.write(b"\n")
                job.stdin.flush()
                job_times.append(1000 * float(job.stdout.readline() or sys.exit(f"{job.args!r} has failed")))
    return [job_times[WARM_UP_STEPS:] for job_times in times]


def spread(values: Sequence[float], form: str) -> str:
    low, median, high = statistics.quantiles(values)
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def compare_scaling(wick: Path, batch_size: int, turns: int) -> bool:
    ours: list[list[object]] = [[wick, ranks, batch_size, DEFAULT_CAP_MB] for ranks in (1, 2)]
    theirs: list[list[object]] = [[sys.executable, HERE / "../pytorch/step.py", ranks, batch_size] for ranks in (1, 2)]
    times = time_in_turns(ours + theirs, turns)
    print("| | 1 rank, ms a step | 2 ranks, ms a step | Efficiency |\n|---|---|---|---|")
    medians = []
    for side, (one, two) in {"Wick": times[:2], "PyTorch DDP": times[2:]}.items():
        efficiency = [a / b for a, b in zip(one, two, strict=True)]
        medians.append(statistics.median(efficiency))
        print(f"| {side} | {spread(one, '.0f')} | {spread(two, '.0f')} | {spread(efficiency, '.1%')} |", flush=True)
    return medians[0] >= medians[1]


def compare_bucket_sizes(wick: Path, batch_size: int, turns: int) -> None:
    times = time_in_turns([[wick, 2, batch_size, cap] for cap in CAPS_MB], turns)
    print(f"\n| `bucket_cap_mb` | Wick on 2 ranks, ms a step, over {turns} turns |\n|---|---|")
    for cap, cap_times in zip(CAPS_MB, times, strict=True):
        print(f"| {cap} | {spread(cap_times, '.0f')} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent.parent / "build")
    parser.add_argument("--batch-size", type=int, default=64, help="for each rank")
    parser.add_argument("--turns", type=int, default=30)
    options = parser.parse_args()
    wick = options.build / "bin" / "wick-bench-step"
    if options.turns < 6 or options.batch_size < 2:
        parser.error("it needs at least 6 turns and a batch of 2")
    if not wick.exists():
        parser.error(f"{wick} is missing: build with -DWICK_BENCHMARKS=ON, or give --build")

    print(f"Batch {options.batch_size} a rank; median and quartiles of {options.turns} turns\n")
    keeps_up = compare_scaling(wick, options.batch_size, options.turns)
    compare_bucket_sizes(wick, options.batch_size, options.turns // 3)
    trace = options.build / "trace.json"
    trace.unlink(missing_ok=True)
    time_in_turns([[wick, 2, options.batch_size, DEFAULT_CAP_MB]], 1, trace)
    print(f"\nThe trace is in {trace}")
    if not keeps_up:
        print("Wick scaled less efficiently than PyTorch", file=sys.stderr)
    return 0 if keeps_up else 1


if __name__ == "__main__":
    sys.exit(main())
