"""One whole run of each side: how long it takes, and how well it scores."""

import itertools
import statistics
import time

from comparison.runner import AS_WRITTEN, TUNED, WICK, ProgramError, Result, Runner, report
from comparison.speed_table import table

# Wick's accuracy may be lower by this much, since seeds differ.
ALLOWED_SHORTFALL = 0.005


def row(side: str, result: Result, whole_seconds: float) -> dict[str, str]:
    ends = result.column("train", "seconds")
    if len(ends) < 2:
        raise ProgramError(f"{side} took {len(ends)} steps, but a race needs at least 2")
    return {
        "Side": side,
        "Accuracy": "".join(f"{score:.2%}" for score in result.column("test", "accuracy")[-1:]),
        "Process, s": f"{whole_seconds:,.1f}",
        "All steps, s": f"{ends[-1]:,.2f}",
        "First step, s": f"{ends[0]:,.2f}",
        "Median step, ms": f"{1000 * statistics.median(b - a for a, b in itertools.pairwise(ends)):,.2f}",
        "Peak memory, MB": f"{result.peak_bytes / 1e6:,.0f}",
        "Ran as": result.first_line,
    }


def race(runner: Runner) -> bool:
    """One whole run of each side, for its time and its accuracy."""
    options = runner.options
    twin = TUNED if options.tuned else AS_WRITTEN
    rows: list[dict[str, str]] = []
    seconds, scores = [], []

    def page(summary: str) -> str:
        text = f"{summary}\n\n{table(rows)}"
        if options.out:
            options.out.write_text(text)
        return text

    for side in (WICK, twin):
        print(f"running {side}", flush=True)
        flags = [*runner.chosen("precision", "batch-size"), *(("--tuned", *options.tuned) if side == TUNED else ())]
        start = time.monotonic()
        result = runner.run(side, *flags, measured=True)
        seconds.append(time.monotonic() - start)
        scores += result.column("test", "accuracy")[-1:]
        rows.append(row(side, result, seconds[-1]))
        page("There is no ratio")
    print("\n" + page(f"Wick's process took {seconds[0] / seconds[1]:.2f} of the time of {twin}"))
    if not scores:
        return True
    ours, theirs = scores
    text = f"accuracy: Wick {ours:.2%}, PyTorch {theirs:.2%}; Wick's may be {100 * ALLOWED_SHORTFALL} points lower"
    return report(ours >= theirs - ALLOWED_SHORTFALL, text)
