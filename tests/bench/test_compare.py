"""Shows that the comparison's checks can fail, and that its arithmetic is right. It starts no PyTorch."""

import contextlib
import io
import json
import math
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from safetensors.numpy import save_file

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import compare
from comparison import curves, parity, runner


class Compare(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))

    def result(self, losses, **tensors):
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        lines = [json.dumps({"split": "train", "loss": loss}) for loss in losses]
        (folder / "metrics.jsonl").write_text("\n".join(lines))
        save_file({name: np.array(values) for name, values in tensors.items()}, folder / "model.safetensors")
        return runner.Result(folder, 0)

    def test_float64_notices_each_difference(self):
        twin = self.result([2.0, 1.0], a=[3.0, 4.0], b=[0.0])

        def passes(losses, **tensors):
            return all(parity.check_float64("", self.result(losses, **tensors), twin, 2))

        self.assertTrue(passes([2.0, 1.0000005], a=[3.0, 4.000004], b=[0.0]))
        self.assertFalse(passes([2.0, 1.000002], a=[3.0, 4.0], b=[0.0]))
        self.assertFalse(passes([2.0], a=[3.0, 4.0], b=[0.0]))
        self.assertFalse(passes([2.0, 1.0], a=[3.0, 4.0]))
        for a, b in [([3.0, 4.00001], [0.0]), ([4.0, 3.0], [0.0]), ([[3.0, 4.0]], [0.0]), ([3.0, 4.0], [math.nan])]:
            self.assertFalse(passes([2.0, 1.0], a=a, b=b))

    def test_float32_compares_the_update_and_not_the_weights(self):
        start, twin = self.result([], a=[100.0]), self.result([2.0], a=[101.0])

        def passes(loss, weight):
            return all(parity.check_float32("", start, self.result([loss], a=[weight]), twin, 0.03))

        self.assertTrue(passes(2.0004, 101.02))
        self.assertFalse(passes(2.0006, 101.0))
        self.assertFalse(passes(2.0, 101.04))

    def test_running_statistics_are_checked_and_hide_no_wrong_update(self):
        def result(losses, weight, variance):
            return self.result(losses, **{"bn.weight": [weight], "bn.running_var": [variance]})

        def passes(weight, variance):
            start, twin = result([], 1.0, 1.0), result([2.0], 1.01, 101.0)
            return all(parity.check_float32("", start, result([2.0], weight, variance), twin, 0.03))

        self.assertTrue(passes(1.01, 101.05))
        self.assertFalse(passes(1.02, 101.0))
        self.assertFalse(passes(1.01, 101.2))

    def test_an_opened_file_must_hold_the_very_same_weights(self):
        saved = self.result([], a=[1.0])
        self.assertTrue(parity.check_same_weights("", self.result([], a=[1.0]), saved))
        self.assertFalse(parity.check_same_weights("", self.result([], a=[1.0000001]), saved))
        self.assertFalse(parity.check_same_weights("", self.result([], b=[1.0]), saved))

    def test_a_lower_precision_may_be_three_times_as_far_off_as_pytorch(self):
        start, twin = self.result([], a=[100.0]), self.result([2.0], a=[101.0])

        def passes(loss, weight, twin_weight=101.1):
            wick, rounded_twin = self.result([loss], a=[weight]), self.result([2.001], a=[twin_weight])
            return all(parity.check_float32("", start, wick, twin, 0.03, rounded_twin))

        self.assertTrue(passes(1.9972, 100.72))
        self.assertFalse(passes(1.9968, 101.0))
        self.assertFalse(passes(2.0, 100.68))
        self.assertFalse(passes(2.0, 100.0, twin_weight=101.5))
        # Where PyTorch's own update is mostly rounding, Wick's need only be finite.
        self.assertTrue(passes(2.0, 102.0, twin_weight=101.9))
        self.assertFalse(passes(2.0, math.nan, twin_weight=101.9))
        self.assertFalse(passes(2.0, 101.0, twin_weight=math.nan))

    def test_a_program_that_fails_or_hangs_is_an_error(self):
        program = self.scratch / "bin" / "wick-mnist"
        program.parent.mkdir()
        program.touch(mode=0o700)
        words = ["parity", "mnist", "--build", str(self.scratch), "--data", "absent", "--timeout"]
        for script, timeout, message in [("echo why >&2; exit 3", 60, "with 3\nwhy"), ("exec sleep 60", 0.1, "killed")]:
            program.write_text(f"#!/bin/sh\n{script}\n")
            with self.assertRaisesRegex(runner.ProgramError, message):
                runner.Runner(compare.parse_options([*words, str(timeout)]), "mnist", self.scratch).run(runner.WICK)

    def test_without_a_recipe_each_finds_its_set_and_later_flags_win(self):
        program = self.scratch / "bin" / "wick-pets"
        program.parent.mkdir()
        program.write_text('#!/bin/sh\necho "$@"\n')
        program.chmod(0o700)
        pets = self.scratch / "pets"
        for split in ("train", "val"):
            (pets / split).mkdir(parents=True)
        words = ["parity", "--build", str(self.scratch), "--data", str(self.scratch), "--", "--lr", "2"]
        line = runner.Runner(compare.parse_options(words), "pets", self.scratch).run(runner.WICK, "--lr", 1).first_line
        self.assertIn(f" --data {pets}/train --val {pets}/val ", line)
        self.assertTrue(line.endswith(" --lr 1 --lr 2"), line)

    def test_curves_are_small_and_drawn_to_scale(self):
        self.assertEqual(curves.thinned([3, 1]), [(1, 3), (2, 1)])
        self.assertEqual(curves.thinned([1, 3] * 200)[:2], [(1.5, 2), (3.5, 2)])
        self.assertLess(len(curves.draw("long", {"a": [1.0] * 100_000, "b": [1.0] * 100_000})), 8000)
        drawing = ElementTree.fromstring(curves.draw("a < b", {"a": [2, -1], "b": [-1, -1]}))
        middle = (curves.LEFT + curves.RIGHT) / 2
        self.assertEqual(
            [line.get("points") for line in drawing.findall("{*}polyline")],
            [f"{middle},{top}.0 {curves.RIGHT}.0,{curves.BOTTOM}.0" for top in (curves.TOP, curves.BOTTOM)],
        )
