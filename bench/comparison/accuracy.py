"""Whether whole runs of both sides learn alike."""

import math
import statistics
from collections.abc import Sequence

from comparison.runner import AS_WRITTEN, WICK, ProgramError, Runner, report

SEEDS = 5


def check_means(what: str, ours: Sequence[float], theirs: Sequence[float], least: float, most: float) -> bool:
    """The means may differ by three standard errors, within bounds, so that noisy runs cannot excuse a fault."""
    standard_error = math.sqrt(sum(statistics.variance(side) / len(side) for side in (ours, theirs)))
    allowed = min(max(3 * standard_error, least), most)
    wick, twin = statistics.mean(ours), statistics.mean(theirs)
    text = f"mean {what}: Wick {wick:.4f}, PyTorch {twin:.4f}; they may differ by {allowed:.4f}"
    return report(abs(wick - twin) < allowed, text)


def accuracy(runner: Runner) -> bool:
    """Whole runs with five seeds: their test accuracies, and their training losses averaged over all steps."""
    flags = [*runner.recipe.steady_flags, *runner.chosen("precision", "batch-size")]
    scores: dict[str, list[float]] = {WICK: [], AS_WRITTEN: []}
    losses: dict[str, list[float]] = {WICK: [], AS_WRITTEN: []}
    for seed in range(SEEDS):
        for side in scores:
            result = runner.run(side, *flags, "--seed", seed)
            if not (evaluations := result.column("test", "accuracy")):
                raise ProgramError(f"{side} evaluated nothing; {runner.data} needs train/ and val/")
            if not (steps := result.column("train", "loss")):
                raise ProgramError(f"{side} took no step")
            scores[side].append(evaluations[-1])
            losses[side].append(statistics.fmean(steps))
            print(f"seed {seed}: accuracy {scores[side][-1]:.2%}, loss {losses[side][-1]:.4f}  {side}", flush=True)
    size = abs(statistics.fmean(losses[AS_WRITTEN]))
    scores_agree = check_means("accuracy", scores[WICK], scores[AS_WRITTEN], 0.005, 0.02)
    return check_means("loss", losses[WICK], losses[AS_WRITTEN], 0.01 * size, 0.05 * size) and scores_agree
