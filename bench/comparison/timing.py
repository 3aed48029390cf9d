"""One timed run of a recipe or its twin."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from comparison.runner import AS_WRITTEN, TUNED, ProgramError, Runner


@dataclass(frozen=True)
class Work:
    images: int
    # Of the products and the direct convolutions in a training step.
    flop_for_an_image: float


@dataclass(frozen=True)
class Timing:
    first_line: str
    batch_size: int
    # At the end of each step.
    seconds: list[float]
    warm_up: int
    # The tuned twin has neither: its process comes from one that has imported PyTorch.
    peak_bytes: int | None
    seconds_to_first_step: float | None
    # Of a run that was watched: what the steps add to the resident memory, without the saving that follows them.
    bytes_for_steps: int | None = None

    @property
    def images_per_second(self) -> float:
        timed = self.seconds[self.warm_up - 1 :]
        return (len(timed) - 1) * self.batch_size / (timed[-1] - timed[0])


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def quiet_flags(runner: Runner, batch_size: int) -> list[object]:
    return [*runner.recipe.offline_flags, "--no-eval", "--batch-size", batch_size]


def count_work(runner: Runner) -> Work:
    result = runner.run(AS_WRITTEN, *quiet_flags(runner, 2), "--steps", 1, "--count")
    work = Work(**json.loads((result.folder / "work.json").read_text()))
    runner.remove_folders()
    return work


def time_run(
    runner: Runner, side: str, work: Work, batch_size: int, timed_steps: int, *flags: object, watched: bool = False
) -> Timing:
    """It stays within the first epoch, and short of a last batch that is not full."""
    # A GPU also captures its step, or times cuDNN's algorithms.
    warm_up = runner.recipe.warm_up_steps + (2 if runner.options.device == "cuda" else 0)
    steps = min(warm_up + timed_steps, work.images // batch_size)
    if steps < warm_up + 2:
        raise ProgramError(f"{work.images} images make too few batches of {batch_size} to time after {warm_up}")
    measured = side != TUNED
    result = runner.run(
        side, *quiet_flags(runner, batch_size), "--steps", steps, *flags, measured=measured, watched=watched
    )
    seconds = result.column("train", "seconds")
    if len(seconds) != steps:
        raise ProgramError(f"{side} took {len(seconds)} steps of {runner.name}, and not {steps}")
    if measured and math.isnan(result.start_up_seconds):
        raise ProgramError(f"{side} did not say where its results go, which marks the start of its clock")
    peak_bytes, first_step = (result.peak_bytes, result.start_up_seconds + seconds[0]) if measured else (None, None)
    resident = [taken.resident_bytes for taken in result.samples if 0 <= taken.seconds <= seconds[-1]]
    added = max(resident) - resident[0] if len(resident) > 1 else None
    timing = Timing(result.first_line, batch_size, seconds, warm_up, peak_bytes, first_step, added)
    runner.remove_folders()
    return timing
