"""One recipe's speed from a single run of each side, for a GPU whose time is short."""

from collections.abc import Iterator, Mapping

from comparison.runner import AS_WRITTEN, TUNED, WICK, Runner
from comparison.short_runs import COMPILED, Case, ShortRuns
from comparison.speed_table import table
from comparison.timing import Timing

# The least ratio of Wick's speed on a GPU to that of a side, in one precision.
TARGETS = {
    ("mnist", AS_WRITTEN, "tf32"): 5,
    ("cifar", AS_WRITTEN, "tf32"): 5,
    ("resnet50", TUNED, "bf16"): 1.3,
}


def ratios(recipe: str, timings: Mapping[Case, Timing], on_gpu: bool) -> Iterator[str]:
    """The script as written has one precision, and is set against each of Wick's."""
    for (our_side, precision), ours in timings.items():
        for (side, its_precision), theirs in timings.items():
            if our_side != WICK or side == WICK or (side != AS_WRITTEN and its_precision != precision):
                continue
            ratio = ours.images_per_second / theirs.images_per_second
            text = f"{precision} is {ratio:.2f} times {side.removeprefix('PyTorch ')}"
            target = TARGETS.get((recipe, side, precision)) if on_gpu else None
            yield f"{text} (target {target}: {'met' if ratio >= target else 'MISSED'})" if target else text


def row(case: Case, timing: Timing) -> dict[str, str]:
    rate = timing.images_per_second
    return {
        "Side": case[0],
        "Precision": case[1],
        "Batch": str(timing.batch_size),
        "Images/s": f"{rate:,.1f}",
        "Step, ms": f"{1000 * timing.batch_size / rate:,.3f}",
        "Steps timed": str(len(timing.seconds) - timing.warm_up),
        "First step, s": f"{timing.seconds[0]:.1f}",
        "Ran as": timing.first_line,
    }


def survey(runner: Runner) -> bool:
    """One run of each side at the script's own batch. A run that fails does not stop the others."""
    runs = ShortRuns[Timing](runner)
    first = runs.precisions[0]
    cases: list[Case] = [(side, precision) for precision in runs.precisions for side in (WICK, TUNED)]
    if runner.options.compile:
        cases += [(COMPILED, precision) for precision in runs.precisions]
    else:
        cases.insert(1, (AS_WRITTEN, first if first != "bf16" else "tf32" if runs.on_gpu else "fp32"))

    def page() -> str:
        summary = "; ".join(ratios(runner.name, runs.figures, runs.on_gpu)) or "There is no ratio"
        rows = [row(case, timing) for case, timing in runs.figures.items()]
        return f"{summary}\n\n{table(rows) if rows else ''}"

    return runs.take(cases, lambda case: runs.run(case)[1], page)
