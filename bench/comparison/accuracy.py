"""Whether whole runs of both sides score alike."""

import math
import statistics
from collections.abc import Sequence

from comparison.runner import AS_WRITTEN, WICK, ProgramError, Runner, report


def check_accuracies(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    standard_error = math.sqrt(sum(statistics.variance(side) / len(side) for side in (ours, theirs)))
    allowed = max(3 * standard_error, 0.005)
    wick, twin = statistics.mean(ours), statistics.mean(theirs)
    text = f"mean accuracy: Wick {wick:.2%}, PyTorch {twin:.2%}; they may differ by {100 * allowed:.2f} points"
    return report(abs(wick - twin) < allowed, text)


def accuracy(runner: Runner) -> bool:
    """Whole runs with the seeds 0, 1 and 2."""
    flags = runner.chosen("precision", "batch-size")
    scores: dict[str, list[float]] = {WICK: [], AS_WRITTEN: []}
    for seed in range(3):
        for side, side_scores in scores.items():
            evaluations = runner.run(side, *flags, "--seed", seed).column("test", "accuracy")
            if not evaluations:
                raise ProgramError(f"{side} evaluated nothing; {runner.data} needs train/ and val/")
            side_scores.append(evaluations[-1])
            print(f"seed {seed}: {side_scores[-1]:.2%}  {side}")
    return check_accuracies(scores[WICK], scores[AS_WRITTEN])
