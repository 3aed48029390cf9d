"""Whether Wick's time and memory grow with the batch no faster than the work does, and not at all with the steps."""

import statistics
from collections.abc import Sequence

from comparison.runner import WICK, ProgramError, Runner, Sample, report
from comparison.timing import count_work, quiet_flags, spread, time_run

# Exactly linear growth would fall on either side of 10 by chance.
MOST_GROWTH = 11
# A little over one huge page.
MOST_ADDED_BYTES = 3e6
MOST_FAULTS_IN_A_STEP = 1
UNMOVING_RATE = 1e-12


def check_growth(name: str, what: str, factors: Sequence[float]) -> bool:
    text = f"{name}: {what} grows by {spread(factors, '.1f')}, at most {MOST_GROWTH}"
    return report(statistics.median(factors) <= MOST_GROWTH, text)


def growth(runner: Runner) -> bool:
    """Wick alone: the time and the memory of a step at ten times the batch."""
    batch = runner.options.batch_size or runner.recipe.speed_batch_size // 2
    # The work behind a ReLU and a pool shrinks as a model learns, and the small batch takes more steps.
    flags = [*runner.chosen("precision"), "--lr", UNMOVING_RATE]
    work = count_work(runner)
    steps = runner.recipe.timed_steps
    times, memories = [], []
    for _ in range(runner.options.repeats):
        small = time_run(runner, WICK, work, batch, 2 * steps, *flags, watched=True)
        large = time_run(runner, WICK, work, 10 * batch, max(2, steps // 5), *flags, watched=True)
        if not small.bytes_for_steps or not large.bytes_for_steps:
            raise ProgramError(f"{runner.name} ended too soon to be watched; give a larger --batch-size")
        times.append(10 * small.images_per_second / large.images_per_second)
        # The libraries, the data and the weights do not grow, and would hide what does.
        memories.append(large.bytes_for_steps / small.bytes_for_steps)
        for run, added in ((small, small.bytes_for_steps), (large, large.bytes_for_steps)):
            text = f"{runner.name}, batch {run.batch_size}: the steps add {added / 1e6:,.0f} MB"
            print(f"{run.images_per_second:10,.1f} images/s  {text}", flush=True)
    label = f"{runner.name}, batch {batch} to {10 * batch}"
    return all([check_growth(label, "a step's time", times), check_growth(label, "a step's host memory", memories)])


def check_flat(name: str, seconds: Sequence[float], samples: Sequence[Sample]) -> bool:
    """From the end of the first tenth of the steps to just before the last one's, after which the run saves."""
    steady = [taken for taken in samples if seconds[len(seconds) // 10] <= taken.seconds <= seconds[-2] - 0.05]
    if len(steady) < 2 or not (steps := sum(steady[0].seconds < end <= steady[-1].seconds for end in seconds)):
        raise ProgramError(f"{name} ended too soon to be watched; give more --steps")
    first = steady[0].resident_bytes
    added = max(taken.resident_bytes for taken in steady) - first
    faults = (steady[-1].page_faults - steady[0].page_faults) / steps
    size = f"{first / 1e6:,.0f} MB grow by {added / 1e6:.2f} over {steps:,} steps, at most {MOST_ADDED_BYTES / 1e6:g}"
    return all(
        [
            report(added <= MOST_ADDED_BYTES, f"{name}: {size}"),
            report(
                faults < MOST_FAULTS_IN_A_STEP,
                f"{name}: {faults:.3f} page faults in a steady step, under {MOST_FAULTS_IN_A_STEP}",
            ),
        ]
    )


def memory(runner: Runner) -> bool:
    """Wick alone: whether its memory stays flat over many steps, and how many page faults a steady one has."""
    options = runner.options
    flags = [*quiet_flags(runner, options.batch_size or runner.recipe.parity_batch_size), *runner.chosen("precision")]
    # An epoch has at least one step. A checkpoint is no part of a steady one.
    flags += ["--steps", options.steps, "--epochs", options.steps, "--checkpoint-every", options.steps]
    result = runner.run(WICK, *flags, watched=True)
    passed = check_flat(runner.name, result.column("train", "seconds"), result.samples)
    runner.remove_folders()
    return passed
