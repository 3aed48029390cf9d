"""The rows of wick-bench, and the loaders and all-reduce, each beside PyTorch."""

import argparse
import json
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from comparison.runner import TWINS, measure_peaks, output_of, program, report
from comparison.speed_table import table
from comparison.timing import spread

# Bytes, and the calls to time.
SUMS = {16 << 10: 200, 1 << 20: 100, 16 << 20: 8}
# No row may be slower than this share of PyTorch's speed.
LEAST_RATIO = 0.9


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    # What one call does, and what the machine can do in a second.
    amount: float
    peak: float
    wick_seconds: float
    twin_seconds: float
    calls_in_a_step: float = 0

    @property
    def ratio(self) -> float:
        return self.twin_seconds / self.wick_seconds


def op_rows(options: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    path, limits = scratch / "rows.json", {"threads": options.threads, "timeout": options.timeout}
    flags = [f"--benchmark_out={path}", f"--benchmark_filter={options.filter or '.'}"]
    flags += [
        f"--benchmark_min_time={options.seconds}",
        *([f"--batch={options.batch_size}"] * bool(options.batch_size)),
    ]
    output_of(program(options, "wick-bench"), *flags, **limits)
    twin = json.loads(output_of(sys.executable, TWINS / "ops.py", path, options.seconds, **limits))
    for row in json.loads(path.read_text())["benchmarks"]:
        unit, rate = ("FLOP", row["FLOP"]) if "FLOP" in row else ("B", row["bytes"])
        name, seconds = row["name"].removesuffix("/manual_time"), row["real_time"] / 1e6
        yield Row(
            name, unit, rate * seconds, 100 * rate / row["peak%"], seconds, twin[row["name"]], row.get("calls", 0)
        )


def loader_rows(options: argparse.Namespace) -> Iterator[Row]:
    """A call is one image, counted by its float32 pixels. PyTorch has the better of no workers and one for a thread."""

    def seconds(*command: object) -> float:
        return 1 / json.loads(output_of(*command, threads=options.threads, timeout=options.timeout))["rate"]

    for what, path in (("cifar", options.cifar), ("photos", options.photos)):
        if path is None:
            continue
        wick = seconds(program(options, "wick-bench-loading"), what, path)
        twin = min(seconds(sys.executable, TWINS / "loading.py", what, path, n) for n in (0, options.threads))
        values = 3 * 32 * 32
        if what == "photos":
            with Image.open(
                next(file for file in path.glob("*/*") if file.suffix.lower() in Image.registered_extensions())
            ) as photo:
                values = photo.width * photo.height
        yield Row(f"cpu/loader/{what}", "B", 4 * values, measure_peaks(options)["bytes"], wick, twin)


def all_reduce_rows(options: argparse.Namespace) -> Iterator[Row]:
    cases = [f"{size}:{calls}" for size, calls in SUMS.items()]
    programs = [program(options, "wick-bench-all-reduce")], [sys.executable, TWINS / "all_reduce.py"]
    output = "".join(output_of(*words, 2, *cases, threads=None, timeout=options.timeout) for words in programs)
    times = {(name, int(size)): float(t) for name, size, t in re.findall(r"(\w+) (\d+) (\d+\.\d+)$", output, re.M)}
    peak = measure_peaks(options)["bytes"]
    for size in SUMS:
        yield Row(f"cpu/all_reduce/{size >> 10}_KiB", "B", size, peak, times["ring", size], times["pytorch", size])


def cells(turns: Sequence[Row]) -> dict[str, str]:
    first = turns[0]
    wick = statistics.median(row.wick_seconds for row in turns)
    twin = statistics.median(row.twin_seconds for row in turns)
    peak = max(row.peak for row in turns)
    ratios = [row.ratio for row in turns]
    return {
        "Row": first.name,
        "Calls in a step": f"{first.calls_in_a_step:g}" if first.calls_in_a_step else "",
        "Wick, ms": f"{1000 * wick:.4g}",
        "Wick": f"{first.amount / wick / 1e9:.4g} G{first.unit}/s",
        "Share of the peak": f"{first.amount / wick / peak:.0%} of {peak / 1e9:,.0f}",
        "PyTorch, ms": f"{1000 * twin:.4g}",
        "PyTorch": f"{first.amount / twin / 1e9:.4g} G{first.unit}/s",
        "Ratio": spread(ratios, ".2f") if len(ratios) > 1 else f"{ratios[0]:.2f}",
    }


def step_totals(rows: Sequence[Row]) -> Iterator[Row]:
    """For each model and arithmetic, its rows among `rows`, each as often as a step runs it."""
    groups = defaultdict(list)
    for row in rows:
        if row.calls_in_a_step:
            device, _, model, *_, arithmetic = row.name.split("/")
            groups[f"{device}/sum/{model}/{arithmetic}"].append(row)
    for name, group in groups.items():
        amount, wick, twin = (
            sum(row.calls_in_a_step * getattr(row, field) for row in group)
            for field in ("amount", "wick_seconds", "twin_seconds")
        )
        yield Row(name, "FLOP", amount, group[0].peak, wick, twin)


def check_worst(turns: Iterable[Sequence[Row]]) -> bool:
    """Each row is judged by the median of its turns."""
    ratios = {rows[0].name: statistics.median(row.ratio for row in rows) for rows in turns}
    worst = min(ratios, key=ratios.__getitem__)
    slow = sum(ratio < LEAST_RATIO for ratio in ratios.values())
    counts = f"{slow} of {len(ratios)} rows are under {LEAST_RATIO} of PyTorch's speed"
    return report(slow == 0, f"{counts}; the worst is {worst}, at {ratios[worst]:.3f}")


def kernels(options: argparse.Namespace, scratch: Path) -> bool:
    """Single ops, with their share of the machine's peak and PyTorch's time for the same."""
    turns = defaultdict(list)
    for _ in range(options.repeats):
        ops = list(op_rows(options, scratch))
        for row in (
            *ops,
            *step_totals(ops),
            *loader_rows(options),
            *(all_reduce_rows(options) if options.all_reduce else ()),
        ):
            turns[row.name].append(row)
    print(table([cells(rows) for rows in turns.values()]), end="")
    return check_worst(turns.values())
