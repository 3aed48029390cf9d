"""Shows that the measurements' arithmetic is right and that their checks can fail. The programs are mocked."""

import contextlib
import io
import json
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import compare
from comparison import growth, kernels, runner, speed_chart, speed_table, timing, tuning
from comparison.recipes import THE_FIVE
from comparison.runner import AS_WRITTEN, TUNED, WICK, ProgramError, Result, Sample


class Measuring(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.printed = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        (self.scratch / "bin").mkdir()
        for name in THE_FIVE:
            (self.scratch / "bin" / f"wick-{name}").write_text("a build")
        self.calls = []
        self.fails_at = None
        self.images = 60_000
        # The seconds for an image, and the peak memory, at a batch size.
        self.wick = lambda batch: (0.001, 400e6)
        stack.enter_context(mock.patch.object(runner.Runner, "run", lambda *given, **_: self.play(*given)))

    def play(self, program, side, *flags):
        """Wick is 4 times as fast as the twin as written, and twice as fast as the twin tuned without workers."""
        folder = program.new_folder()
        if "--count" in flags:
            (folder / "work.json").write_text(json.dumps({"images": self.images, "flop_for_an_image": 1e8}))
            return Result(folder)
        if len(self.calls) == self.fails_at:
            raise KeyboardInterrupt
        self.calls.append((side, flags))
        if "compile" in flags:
            raise ProgramError("no compiler")
        batch, steps = (flags[flags.index(flag) + 1] for flag in ("--batch-size", "--steps"))
        tuned = 0.0015 if "workers" in flags else 0.002 if "channels-last" in flags else 0.003
        cost, peak = {WICK: self.wick(batch), AS_WRITTEN: (0.004, 1000e6), TUNED: (tuned, 0)}[side]
        lines = [json.dumps({"split": "train", "seconds": 5 + step * batch * cost}) for step in range(steps)]
        (folder / "metrics.jsonl").write_text("\n".join(lines))
        (folder / "stdout").write_text(f"cpu ({side}), fp32\n")
        # The last is taken while the run saves.
        samples = Sample(-1, 0, 0), Sample(0, 300 * 10**6, 0), Sample(5, int(peak), 0), Sample(1e9, 10**11, 0)
        return Result(folder, int(peak), 1.0, samples)

    def check(self, *words):
        options = compare.parse_options([*words, "--build", str(self.scratch), "--data", "data"])
        return compare.run_check(options, self.scratch)

    def speed(self, *words):
        return self.check("speed", *words, "--out", str(self.scratch / "out"))

    def test_a_race_fails_if_wick_scores_half_a_point_lower(self):
        def passes(accuracy):
            def play(program, side, *flags, **_):
                self.assertEqual(flags, () if side == WICK else ("--tuned", "fused"))
                folder = program.new_folder()
                steps = [{"split": "train", "seconds": seconds} for seconds in (5, 6, 8, 9)]
                records = [*steps, {"split": "test", "accuracy": accuracy if side == WICK else 0.9}]
                (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, records)))
                (folder / "stdout").write_text("cpu\n")
                return Result(folder)

            with mock.patch.object(runner.Runner, "run", play):
                return self.check("race", "cifar", "--tuned", "fused")

        self.assertTrue(passes(0.896))
        self.assertRegex(self.printed.getvalue(), r"\| Wick \| 89.60% \| \S+ \| 9.00 \| 5.00 \| 1,000.00 \|")
        self.assertFalse(passes(0.894))

    def test_speed_leaves_out_the_warm_up(self):
        self.assertEqual(timing.Timing("", 8, [9, 10, 10.5, 11], 2, None, None).images_per_second, 16)

    def test_the_table_has_the_ratios_and_judges_the_targets(self):
        self.assertTrue(self.speed("--precision", "fp32,bf16", "--tuned", "pets=workers"))
        text = (self.scratch / "out/speed.md").read_text()
        for line in (
            "| `wick-pbt` | 64 | 1,000.0 | 250.0 | 4.00 (4.00 to 4.00) | 500.0 | 2.00 (2.00 to 2.00) | 100 | not",
            "| `wick-pbt` | 6.0 | 6.0 | 400 | 1,000 | 40% |",
            # The fifth root of 2 * 2 * 2 * 2 * 1.5.
            "| Five recipes, fp32, against PyTorch tuned | 1.89 | 2.80, missed | 1.50 (`wick-pets`) | 1.70, missed |",
            "| Five recipes, bf16, against PyTorch tuned | 1.89 | 2.00, missed | 1.50 (`wick-pets`) | 1.30, met |",
            "peak memory, against PyTorch as written | 40% | 33%, missed | 40% (`wick-mnist`) | 55%, met |",
        ):
            self.assertIn(line, text)
        self.assertFalse(any("--precision" in flags for side, flags in self.calls if side == AS_WRITTEN))

    def test_fewer_recipes_get_no_verdict_on_the_targets_and_a_slow_one_fails(self):
        self.wick = lambda batch: (0.003, 400e6)
        self.assertFalse(self.speed("mnist", "cifar"))
        self.assertNotIn("Targets", self.printed.getvalue())

    def test_a_run_fills_its_seconds_but_stops_before_a_short_batch(self):
        self.images = 64 * 30 + 1
        self.speed("pbt")
        steps = [flags[flags.index("--steps") + 1] for _, flags in self.calls]
        self.assertEqual(steps[:6], [5, 5, 5, 2 + 10, 30, 2 + 20])
        with self.assertRaisesRegex(ProgramError, "too few batches"):
            self.check("speed", "pbt", "--batch-size", "500")

    def test_an_interrupted_comparison_repeats_only_its_broken_turn(self):
        self.fails_at = 5
        with self.assertRaises(KeyboardInterrupt):
            self.speed("pbt")
        self.assertEqual(len(json.loads((self.scratch / "out/speed.json").read_text())["pbt"]["runs"]), 5)
        self.fails_at = None
        self.speed("pbt")
        self.assertEqual([side for side, _ in self.calls[5:]], [AS_WRITTEN, WICK, TUNED] * 2)
        with self.assertRaisesRegex(ProgramError, "another threads"):
            self.speed("pbt", "--threads", "999")
        (self.scratch / "bin/wick-pbt").write_text("another")
        with self.assertRaisesRegex(ProgramError, "another build of Wick"):
            self.speed("pbt")

    def test_the_trial_keeps_what_gains_and_is_held_once(self):
        self.speed("pbt", "--trial", "channels-last,workers", "--repeats", "0")
        self.assertEqual(len(self.calls), 3)
        self.speed("pbt", "--trial", "channels-last,workers,compile")
        self.assertEqual(len(self.calls), 3 + 1 + 9)
        self.assertEqual(self.calls[-1][1][-5:], ("--tuned", *tuning.USUAL, "workers"))
        self.assertIn("workers,compile: failed", self.printed.getvalue())

    def test_the_narrowest_named_tuning_wins(self):
        given = [("pets:bf16", ["a"]), ("pets", ["b"]), ("", ["c"])]
        cases = [("pets", "bf16"), ("pets", "fp32"), ("pbt", "bf16")]
        self.assertEqual([tuning.named(given, *case) for case in cases], [["a"], ["b"], ["c"]])

    def test_the_share_of_the_peak_and_the_chart(self):
        def at(*rates):
            return [timing.Timing("", rate, [1, 2], 1, None, None) for rate in rates]

        outcome = speed_table.Outcome(
            recipe="pbt",
            precision="bf16",
            timings={WICK: at(10, 20, 40), TUNED: at(10, 10, 10)},
            flop_for_an_image=3e9,
            peak_flops=240e9,
            tunings=[],
            trial={},
        )
        self.assertEqual(speed_table.speed_row(outcome)["Share of the peak"], "25% of 240")
        paths = [path.get("d", "") for path in ElementTree.fromstring(speed_chart.draw([outcome])).findall("{*}path")]
        # The axis goes from 0 at 110 to 4 at 590.
        self.assertEqual(paths[-2:], ["M110 72H350.0", "M230.0 72H590.0"])

    def test_growth_faster_than_the_work_fails(self):
        def passes(time_power, memory_power):
            self.wick = lambda batch: (1e-3 * batch ** (time_power - 1), 300e6 + 1e6 * batch**memory_power)
            return self.check("growth", "pbt")

        self.assertTrue(passes(1, 1))
        self.assertFalse(passes(1.1, 1))
        self.assertFalse(passes(1, 1.1))

    def test_a_leak_or_page_faults_fail(self):
        seconds = [step / 100 for step in range(1, 2001)]

        def passes(bytes_in_a_step, faults_in_a_step):
            # The start and the saving at the end are not steady.
            samples = [Sample(step / 100, step * bytes_in_a_step, step * faults_in_a_step) for step in range(100, 2000)]
            return growth.check_flat("", seconds, [Sample(0, -(10**9), -(10**6)), *samples, Sample(21, 10**9, 10**6)])

        self.assertTrue(passes(100, 0))
        self.assertFalse(passes(2000, 0))
        self.assertFalse(passes(0, 2))

    def test_a_real_process_is_watched_from_the_line_that_starts_its_clock(self):
        script = """if True:
            import os, time
            time.sleep(0.2)
            assert os.sched_getscheduler(0) == os.SCHED_IDLE
            print("the results go to here", flush=True)
            time.sleep(0.2)
            kept = b"x" * 50_000_000
            time.sleep(0.2)
        """
        with mock.patch.object(runner, "SECONDS_BETWEEN_SAMPLES", 0.005):
            status, result = runner.run_afresh([sys.executable, "-c", script], self.scratch, 60, watched=True)
        self.assertEqual((status, result.first_line), (0, "the results go to here"))
        first, largest = result.samples[0], max(result.samples, key=lambda sample: sample.resident_bytes)
        self.assertLess(first.seconds, largest.seconds)
        self.assertGreater(result.start_up_seconds, 0.2)
        self.assertGreater(largest.resident_bytes - first.resident_bytes, 45e6)
        self.assertGreater(largest.page_faults, first.page_faults)

    def test_a_models_rows_add_up_by_their_calls(self):
        rows = [
            kernels.Row("cpu/conv/pbt/a/forward/fp32", "FLOP", 1e9, 100e9, 0.01, 0.02, 4),
            kernels.Row("cpu/linear/pbt/b/forward/fp32", "FLOP", 1e9, 100e9, 0.06, 0.22, 1),
            kernels.Row("cpu/conv/pbt/a/input_gradient/fp32", "FLOP", 1e9, 100e9, 9, 9, 0),
        ]
        [total] = kernels.step_totals(rows)
        cells = kernels.cells([total])
        wanted = ["cpu/sum/pbt/fp32", "", "100", "50 GFLOP/s", "50% of 100", "300", "16.67 GFLOP/s", "3.00"]
        self.assertEqual(list(cells.values()), wanted)
