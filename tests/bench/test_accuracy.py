"""Shows that the check of whole runs passes equal sides and fails plausible faults. The programs are mocked."""

import contextlib
import io
import json
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import compare
from comparison import accuracy, runner

# Mean losses over the first 10 steps on CIFAR-10 at --lr 0.01, as measured with the seeds 0, 1 and 2.
PYTORCH_LOSSES = [2.2703, 2.2552, 2.2960]
WICK_LOSSES = [2.2747, 2.2774, 2.2866]
# Wick's with --lr 0.005, which is what halved gradients would give.
HALVED_LOSSES = [2.3225, 2.3151, 2.3331]
# PyTorch's accuracies after whole runs at the script's rate of 0.1.
NOISY_SCORES = [0.5003, 0.4640, 0.5809]


class Accuracy(unittest.TestCase):
    def passes(self, scores=(0.6,) * 3, losses=WICK_LOSSES, twin_scores=(0.6,) * 3, twin_losses=PYTORCH_LOSSES):
        self.flags: list[tuple[object, ...]] = []

        def play(program, side, *flags):
            self.flags.append(flags)
            score, loss = (scores, losses) if side == runner.WICK else (twin_scores, twin_losses)
            seed, folder = flags[flags.index("--seed") + 1], program.new_folder()
            # Neither the last loss nor the first accuracy tells the sides apart.
            records = [{"split": "train", "loss": value} for value in (2 * loss[seed] - 1, 1)]
            records += [{"split": "test", "accuracy": value} for value in (0.1, score[seed])]
            (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, records)))
            return runner.Result(folder)

        with (
            tempfile.TemporaryDirectory() as scratch,
            contextlib.redirect_stdout(io.StringIO()),
            mock.patch.object(runner, "program"),
            mock.patch.object(runner.Runner, "run", play),
            mock.patch.object(accuracy, "SEEDS", len(scores)),
        ):
            return compare.run_check(compare.parse_options(["accuracy", "cifar", "--data", scratch]), Path(scratch))

    def test_equal_sides_pass_at_the_steady_rate(self):
        self.assertTrue(self.passes())
        self.assertEqual(self.flags, [("--lr", 0.01, "--seed", seed) for seed in (0, 0, 1, 1, 2, 2)])

    def test_the_loss_shows_halved_gradients_that_the_accuracy_does_not(self):
        self.assertFalse(self.passes(losses=HALVED_LOSSES))

    def test_accuracies_may_differ_by_half_a_point_or_three_standard_errors(self):
        self.assertTrue(self.passes([0.596] * 3))
        self.assertFalse(self.passes([0.594] * 3))
        # Three standard errors of the difference are 1.73 points.
        self.assertTrue(self.passes([0.573, 0.583, 0.593]))
        self.assertFalse(self.passes([0.572, 0.582, 0.592]))

    def test_noise_excuses_no_more_than_two_points(self):
        self.assertTrue(self.passes([score - 0.019 for score in NOISY_SCORES], twin_scores=NOISY_SCORES))
        self.assertFalse(self.passes([score - 0.021 for score in NOISY_SCORES], twin_scores=NOISY_SCORES))

    def test_losses_of_either_sign_may_differ_by_one_to_five_percent(self):
        for twin, least, most in (([2, 2, 2], 1.009, 1.011), ([-1, -2, -3], 1.049, 1.051)):
            self.assertTrue(self.passes(losses=[loss * least for loss in twin], twin_losses=twin))
            self.assertFalse(self.passes(losses=[loss * most for loss in twin], twin_losses=twin))
