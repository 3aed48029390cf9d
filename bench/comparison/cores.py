"""One recipe's speed on more and more cores."""

import os
from collections.abc import Mapping

from comparison.runner import TUNED, WICK, Runner
from comparison.short_runs import Case, ShortRuns
from comparison.speed_table import table
from comparison.timing import Timing


def core_counts(most: int) -> list[int]:
    """The powers of two, and `most`. The quickest runs come first, so a deadline costs the fewest."""
    return sorted({most, *(2**power for power in range(most.bit_length()))}, reverse=True)


def row(timings: Mapping[Case, Timing], precision: str, count: int) -> dict[str, str]:
    def rate(side: str, cores: int) -> float | None:
        timing = timings.get((side, precision, str(cores)))
        return timing.images_per_second if timing else None

    def ratio(top: float | None, bottom: float | None) -> str:
        return f"{top / bottom:.2f}" if top and bottom else ""

    cells = {"Precision": precision, "Cores": str(count)}
    for side in (WICK, TUNED):
        cells[f"{side}, images/s"] = f"{images:,.1f}" if (images := rate(side, count)) else ""
        cells[f"{side}, speed-up"] = ratio(images, rate(side, 1))
    return cells | {"Ratio": ratio(rate(WICK, count), rate(TUNED, count))}


def cores(runner: Runner) -> bool:
    """One run of Wick and of tuned PyTorch on 1, 2, 4 and so on up to --threads cores."""
    options, allowed = runner.options, sorted(os.sched_getaffinity(0))
    options.batch_size = options.batch_size or runner.recipe.speed_batch_size
    options.steps = options.steps or 2 * max(runner.recipe.warm_up_steps, runner.recipe.timed_steps)
    runs = ShortRuns[Timing](runner)
    settings = [(precision, count) for precision in runs.precisions for count in core_counts(options.threads)]

    def measure(case: Case) -> Timing:
        # Without the affinity, either side's loader would work on cores that do not count.
        options.threads = int(case[2])
        os.sched_setaffinity(0, allowed[: options.threads])
        try:
            return runs.run(case)[1]
        finally:
            os.sched_setaffinity(0, allowed)

    def page() -> str:
        rows = [row(runs.figures, *setting) for setting in settings]
        ratios = [f"{each['Precision']} on {each['Cores']}: {each['Ratio']}" for each in rows if each["Ratio"]]
        summary = f"Times tuned PyTorch, by cores: {'; '.join(ratios)}" if ratios else "There is no ratio"
        ran_as = {case[0]: timing.first_line for case, timing in reversed(runs.figures.items())}
        sides = "".join(f"- {side} first ran as: {line}\n" for side, line in ran_as.items())
        return f"{summary}\n\n{table(rows)}\nA batch has {runs.batch_size} images.\n\n{sides}"

    cases = [(side, precision, str(count)) for precision, count in settings for side in (WICK, TUNED)]
    return runs.take(cases, measure, page)
