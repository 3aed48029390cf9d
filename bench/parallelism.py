"""Bounds the speed-up of a training step on many cores, from a run on one.

PROGRAM is any program that takes Wick's common flags, such as build/bin/wick-mnist --data DIR.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Event = dict[str, Any]

# The loader's workers run beside the step.
LOADER = "wait for the loader"


@dataclass
class Times:
    """Microseconds on one core, by how they could be shared."""

    serial: float = 0
    # In loops with fewer workers than there are cores.
    narrow: float = 0
    wide: float = 0
    library: float = 0
    # What is left of them all on the cores, at best.
    shared: float = 0
    loops: int = 0

    @property
    def total(self) -> float:
        return self.serial + self.narrow + self.wide + self.library

    def add(self, other: "Times") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass
class Span:
    name: str
    detail: str
    end: float
    microseconds: float
    # What tracing it cost the span around it.
    overhead: float
    inner: list["Span"] = field(default_factory=list)


def nest(events: Iterable[Event]) -> list[Span]:
    """The steps, each with the spans that lie within it on its thread."""
    steps: list[Span] = []
    open_spans: dict[int, list[Span]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        detail = event.get("args", {}).get("detail", "")
        span = Span(event["name"], detail, event["ts"] + event["dur"], event["dur"], event["overhead"])
        around = open_spans[event["tid"]]
        while around and around[-1].end <= event["ts"]:
            around.pop()
        if around:
            around[-1].inner.append(span)
        if span.name == "step":
            steps.append(span)
        around.append(span)
    return steps


def loop_times(loop: Span, cores: int) -> Times:
    """The loop lasts as long as its largest part. Its items count as equal."""
    items, parts = map(int, loop.detail.split(" in "))
    shared = loop.microseconds * math.ceil(items / parts) / items
    if parts < cores:
        return Times(narrow=loop.microseconds, shared=shared, loops=1)
    return Times(wide=loop.microseconds, shared=shared, loops=1)


def ops_of(span: Span, cores: int, prefix: str = "") -> Iterator[tuple[str, str, Times]]:
    """The name, the shape and the times of this span's op and of those within it. The names are the profile's."""
    serial = span.microseconds - sum(inner.microseconds + inner.overhead for inner in span.inner)
    times = Times(serial=serial, shared=serial)
    for inner in span.inner:
        if inner.name == "parallel loop":
            times.add(loop_times(inner, cores))
        elif inner.name == "library":
            times.add(Times(library=inner.microseconds, shared=inner.microseconds / cores, loops=1))
        elif inner.name != LOADER:
            yield from ops_of(inner, cores, "backward: " if span.name == "backward" else prefix)
    yield {"step": "other", "backward": "backward: other"}.get(span.name, prefix + span.name), span.detail, times


def table(heading: str, rows: dict[str, Times], cores: int, most: int) -> str:
    def lost(times: Times) -> float:
        return times.shared - times.total / cores

    lines = [
        f"{'lost ms':>8} {'ms':>9} {'serial':>7} {'narrow':>7} {'library':>7} {'loops':>6} {'bound':>6}  {heading}"
    ]
    timed = [(name, times) for name, times in rows.items() if times.shared > 0]
    for name, times in sorted(timed, key=lambda row: -lost(row[1]))[:most]:
        shares = " ".join(f"{part / times.total:7.0%}" for part in (times.serial, times.narrow, times.library))
        milliseconds = f"{max(lost(times), 0) / 1000:8.3f} {times.total / 1000:9.3f}"
        lines.append(f"{milliseconds} {shares} {times.loops:6} {times.total / times.shared:6.1f}  {name}")
    return "\n".join(lines)


def typical_times(steps: list[Span], cores: int) -> dict[tuple[str, str], Times]:
    """For each op and shape, those of its median step. One interruption would outweigh all the serial code."""
    samples: dict[tuple[str, str], dict[int, Times]] = defaultdict(lambda: defaultdict(Times))
    for index, step in enumerate(steps):
        for name, shape, times in ops_of(step, cores):
            samples[name, shape][index].add(times)
    ranked = {key: sorted(each.values(), key=lambda times: times.shared) for key, each in samples.items()}
    return {key: each[(len(each) - 1) // 2] for key, each in ranked.items()}


def report(steps: list[Span], cores: int, most_rows: int) -> str:
    whole = Times()
    by_op: dict[str, Times] = defaultdict(Times)
    by_shape: dict[str, Times] = {}
    for (name, shape), times in typical_times(steps, cores).items():
        whole.add(times)
        by_op[name].add(times)
        if shape:
            by_shape[f"{shape}: {name}"] = times
    tables = [("op", {"the whole step": whole, **by_op}), ("shape", by_shape)]
    headline = f"On {cores} cores a step is at most {whole.total / whole.shared:.1f} times as fast as on one."
    return "\n\n".join([headline, *(table(name, rows, cores, most_rows) for name, rows in tables if rows)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--steps", type=int, default=5, help="of which the first two, which allocate, are left out")
    parser.add_argument("--rows", type=int, default=15, help="in each table")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="PROGRAM FLAGS")
    options = parser.parse_args()
    if not options.command or options.steps < 3:
        parser.error("it needs a program, and at least 3 steps")
    with tempfile.TemporaryDirectory(prefix="wick-parallelism-") as out:
        flags = ["--device", "cpu", "--threads", "1", "--steps", str(options.steps), "--no-eval", "--profile"]
        environment = os.environ | {"WICK_SIMULATED_CORES": str(options.cores)}
        try:
            subprocess.run(
                [*options.command, *flags, "--out", out], env=environment, stdout=subprocess.DEVNULL, check=True
            )
        except (subprocess.CalledProcessError, OSError) as error:
            parser.exit(2, f"parallelism: {error}\n")
        # wick-mnist trains two models, each in a folder of its own.
        runs = [nest(json.loads(path.read_text()))[2:] for path in sorted(Path(out).rglob("profile.trace.json"))]
    if not runs or not all(runs):
        parser.exit(2, "parallelism: the program left no profile of at least 3 steps\n")
    print("\n\n".join(report(steps, options.cores, options.rows) for steps in runs))
    return 0


if __name__ == "__main__":
    sys.exit(main())
