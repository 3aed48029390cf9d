"""How fast each side trains."""

import statistics
from collections.abc import Sequence

from comparison.runner import AS_WRITTEN, TUNED, WICK, ProgramError, Runner, report


def images_per_second(seconds: Sequence[float], batch_size: int, warm_up: int) -> float:
    timed = seconds[warm_up - 1 : -1]  # The last batch may be short.
    if len(timed) < 2:
        raise ProgramError(f"{len(seconds)} steps are too few to time after a warm-up of {warm_up}")
    return (len(timed) - 1) * batch_size / (timed[-1] - timed[0])


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def speed(runner: Runner) -> bool:
    """Training images a second, loading included and warm-up left out, with the sides taking turns."""
    options, recipe = runner.options, runner.recipe
    batch_size = options.batch_size or recipe.speed_batch_size
    flags = [*recipe.offline_flags, "--no-eval", "--batch-size", batch_size]
    flags += ["--steps", options.steps or recipe.speed_steps]
    rates: dict[str, list[float]] = {side: [] for side in runner.programs}
    peaks = dict.fromkeys(rates, 0)
    for turn in range(1, options.repeats + 1):
        for side, side_rates in rates.items():
            # The script as written has no choice of precision.
            result = runner.run(
                side, *flags, *([] if side == AS_WRITTEN else runner.chosen("precision")), measured=True
            )
            seconds = result.column("train", "seconds")
            side_rates.append(images_per_second(seconds, batch_size, recipe.warm_up_steps))
            peaks[side] = max(peaks[side], result.peak_bytes)
            print(f"turn {turn}: {side_rates[-1]:9,.1f} images/s  {side}: {result.first_line}")

    ratios = {side: [a / b for a, b in zip(rates[WICK], rates[side], strict=True)] for side in (AS_WRITTEN, TUNED)}
    print(f"\n| Batch {batch_size} | Images/s, median (range) | Wick's ratio | Peak host memory, MB |")
    print("|---|---|---|---|")
    for side, side_rates in rates.items():
        ratio = spread(ratios[side], ".2f") if side in ratios else ""
        print(f"| {side} | {spread(side_rates, ',.1f')} | {ratio} | {peaks[side] / 1e6:,.0f} |")
    print()
    speedup = statistics.median(ratios[AS_WRITTEN])
    least = 1 if options.device == "cuda" else recipe.least_speedup
    return report(speedup >= least, f"{speedup:.2f} times {AS_WRITTEN}, at least {least}")
