"""Where the time of a step goes on each side, kernel by kernel."""

import collections
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from comparison.runner import TUNED, WICK, ProgramError, Runner
from comparison.short_runs import Case, ShortRuns
from comparison.speed_table import table

MOST_ROWS = 30
MOST_LETTERS = 150


class Profile(NamedTuple):
    summary: str
    # Markdown.
    details: str


def steady_kernels(log: str, steps: int) -> dict[str, list[float]]:
    """Each kernel's calls and microseconds in one step, from what bench/kernel_log.cpp wrote of a whole run.

    The log does not say where a step ends. But some of Wick's kernels, such as the loss's, run once in each.
    """
    lines = (line.split("\t", 2) for line in log.splitlines())
    # CUPTI leaves a time at 0 if it could not take it.
    records = sorted((int(start), int(end), name) for start, end, name in lines if 0 < int(start) <= int(end))
    starts = collections.defaultdict(list)
    for start, _, name in records:
        starts[name].append(start)
    markers = [times for name, times in starts.items() if "wick" in name and len(times) == steps]
    if not markers:
        raise ProgramError(f"of the {len(records)} kernels in CUPTI's log, none ran once in each of {steps} steps")
    # A kernel that runs that often only by chance does so before the steps or after them.
    marker = markers[len(markers) // 2]
    counted = steps - steps // 2
    totals: dict[str, list[float]] = collections.defaultdict(lambda: [0, 0])
    for start, end, name in records:
        if marker[-1 - counted] < start <= marker[-1]:
            totals[name][0] += 1 / counted
            totals[name][1] += (end - start) / 1000 / counted
    return totals


def short_name(name: str) -> str:
    return re.sub(r"^void |\(anonymous namespace\)::|(?<=wick::)cuda::|at::native::", "", name)[:MOST_LETTERS]


def tabulate(kernels: Mapping[str, Sequence[float]], step_milliseconds: float) -> Profile:
    rows = sorted(((time, calls, f"`{short_name(name)}`") for name, (calls, time) in kernels.items()), reverse=True)
    busy = sum(time for time, _, _ in rows)
    if busy <= 0:
        raise ProgramError("the profiler saw no kernel")
    summary = f"{sum(calls for _, calls, _ in rows):.0f} calls take {busy / 1000:.3f} ms of {step_milliseconds:.3f}"
    if rest := rows[MOST_ROWS:]:
        rows[MOST_ROWS:] = [(sum(row[0] for row in rest), sum(row[1] for row in rest), f"{len(rest)} others")]
    cells = [
        {"Share": f"{time / busy:.1%}", "ms": f"{time / 1000:.3f}", "Calls": f"{calls:.4g}", "Kernel": name}
        for time, calls, name in rows
    ]
    return Profile(summary, table(cells))


def profile(runner: Runner) -> bool:
    """Time by kernel in Wick and in the tuned twin; on a CPU, time by op."""
    runs = ShortRuns[Profile](runner)
    library, log = runner.options.build.resolve() / "lib/libwick-kernel-log.so", runner.scratch / "kernels.tsv"
    if runs.on_gpu:
        runner.programs[WICK] = ["env", f"CUDA_INJECTION64_PATH={library}", f"WICK_KERNEL_LOG={log}", runner.wick]

    def measure(case: Case) -> Profile:
        # Wick's own --profile has the host's times, which on a GPU are not the kernels'.
        needs_log = case[0] == WICK and runs.on_gpu
        log.unlink(missing_ok=True)
        result, timing = runs.run(case, *([] if needs_log else ["--profile"]))
        step = 1000 * timing.batch_size / timing.images_per_second
        if case[0] != WICK:
            return tabulate(json.loads((result.folder / "kernels.json").read_text()), step)
        if not needs_log:
            tables = (result.folder / "stdout").read_text().partition("profile: ")[2].rpartition("the trace is")[0]
            return Profile(tables.partition(",")[0], f"```\n{tables}```\n")
        if not log.exists() or log.stat().st_size == 0:
            said = (result.folder / "stderr").read_text()[-2000:]
            raise ProgramError(f"{library} logged nothing; it and CUPTI must be there\n{said}".rstrip())
        return tabulate(steady_kernels(log.read_text(), runs.steps), step)

    def page() -> str:
        profiles = {", ".join(case): found for case, found in runs.figures.items()}
        summary = "; ".join(f"{name}: {found.summary}" for name, found in profiles.items()) or "There is no profile"
        return summary + "\n" + "".join(f"\n### {name}\n\n{found.details}" for name, found in profiles.items())

    return runs.take([(side, precision) for precision in runs.precisions for side in (WICK, TUNED)], measure, page)
