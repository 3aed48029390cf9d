"""Shows that the short comparisons for a GPU are right, and that their data is laid out. The programs are mocked."""

import contextlib
import io
import json
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import compare
import generated
import lay_out
from comparison import profiles, runner
from comparison.runner import WICK, ProgramError, Result


def kernel_log(steps):
    """A step has a convolution of 30 us twice and a loss of 10 us. Timing the plans and the first step are slower."""
    names = [("conv", 500)] * 7 + [("void wick::cuda::cast()", 1)] * steps
    for step in range(steps):
        names += [("conv", 30 if step else 90)] * 2 + [("void wick::cuda::loss()", 10), ("wick::cuda::sgd()", 5)]
    names += [("wick::cuda::check()", 1)] * steps + [("Memcpy", 900)]
    lines = [f"{10**6 * (i + 1)}\t{10**6 * (i + 1) + 1000 * time}\t{name}\n" for i, (name, time) in enumerate(names)]
    return "".join(["0\t0\twick::cuda::loss()\n", *reversed(lines)])


class InScratch(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.scratch = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def photo(self, name, colour=(0, 0, 0), side=32):
        (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (side, side), colour).save(self.scratch / name)


class ShortRuns(InScratch):
    def setUp(self):
        super().setUp()
        self.stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.stack.enter_context(mock.patch.object(runner.Runner, "run", lambda *given: self.play(*given)))
        (self.scratch / "bin").mkdir()
        for name in ("mnist", "model"):
            (self.scratch / f"bin/wick-{name}").touch()
        self.page = self.scratch / "page.md"
        self.fails = lambda side, flags: False
        self.epoch_steps = 10**6
        self.has_cupti = True

    def play(self, program, side, *flags):
        """Wick takes 1 ms, the twin 6, tuned 1.25 and compiled 0.5. The first half of a run takes longer."""
        if self.fails(side, flags):
            raise ProgramError("it broke")
        self.data, folder, steps = program.data, program.new_folder(), flags[flags.index("--steps") + 1]
        cost = 1e-3 if side == WICK else 5e-4 if "compile" in flags else 1.25e-3 if "--tuned" in flags else 6e-3
        times = [step * cost + min(step, steps // 2) for step in range(1, steps + 1)]
        records = [{"split": "train", "epoch": 1 + i // self.epoch_steps, "seconds": t} for i, t in enumerate(times)]
        (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, records)))
        (folder / "stdout").write_text("cuda:0\n")
        (folder / "stderr").write_text("")
        if "--profile" in flags:
            (folder / "kernels.json").write_text(json.dumps({f"theirs{i}": [2, 10 + i] for i in range(32)}))
        for word in map(str, program.programs[side]):
            if word.startswith("WICK_KERNEL_LOG=") and self.has_cupti:
                Path(word.partition("=")[2]).write_text(kernel_log(steps))
        return Result(folder)

    def check(self, *words, device="cuda"):
        places = ["--build", str(self.scratch), "--data", str(self.scratch), "--out", str(self.page)]
        return compare.run_check(compare.parse_options([*words, "--device", device, *places]), self.scratch)

    def test_the_ratios_leave_out_the_first_half_and_stand_beside_their_targets(self):
        self.assertTrue(self.check("survey", "mnist", "--precision", "bf16,tf32"))
        self.assertIn(
            "tf32 is 6.00 times as written (target 5: met); tf32 is 1.25 times tuned\n", self.page.read_text()
        )
        self.assertIn("| Wick | bf16 | 128 | 128,000.0 | 1.000 | 232 |", self.page.read_text())
        self.photo("pets/train/cat/0.png")
        self.assertTrue(self.check("survey", "resnet50", "--precision", "bf16", "--compile", "--steps", "2"))
        self.assertIn("1.25 times tuned (target 1.3: MISSED); bf16 is 0.50 times compiled\n", self.page.read_text())
        self.assertEqual(len([path for path in self.data.glob("cat/*.png") if path.is_file()]), 2 * 256)

    def test_each_number_of_cores_is_held_to_them_and_set_against_one(self):
        held, play = [set(range(10, 16))], self.play
        self.stack.enter_context(mock.patch("os.sched_getaffinity", lambda _: held[-1]))
        self.stack.enter_context(mock.patch("os.sched_setaffinity", lambda _, cores: held.append(set(cores))))

        def scale(program, side, *flags):
            """Wick gains from every core, and the twin from none."""
            self.assertEqual(held[-1], set(range(10, 10 + program.options.threads)))
            result = play(program, side, *flags)
            path = result.folder / "metrics.jsonl"
            records = [json.loads(line) for line in path.read_text().splitlines()]
            for record in records:
                record["seconds"] /= len(held[-1]) if side == WICK else 1
            path.write_text("\n".join(map(json.dumps, records)))
            return result

        with mock.patch.object(self, "play", scale):
            self.assertTrue(self.check("cores", "mnist", device="cpu"))
        self.assertIn("fp32 on 6: 7.50; fp32 on 4: 5.00; fp32 on 2: 2.50; fp32 on 1: 1.25\n", self.page.read_text())
        self.assertIn("| fp32 | 4 | 512,000.0 | 4.00 | 102,400.0 | 1.00 | 5.00 |", self.page.read_text())
        self.assertEqual(held[-1], held[0])

    def test_a_run_that_fails_hides_no_other(self):
        self.fails = lambda side, flags: side == WICK and "bf16" in flags
        self.assertFalse(self.check("survey", "mnist", "--precision", "bf16,tf32"))
        self.assertRegex(self.page.read_text(), "(?s)^tf32 is 6.00 .*Wick, bf16 failed.*it broke")

    def test_a_second_epoch_is_not_timed(self):
        self.epoch_steps = 400
        self.assertFalse(self.check("survey", "mnist"))
        self.assertIn("an epoch has fewer than 464 steps", self.page.read_text())

    def test_a_profile_has_the_kernels_of_one_steady_step(self):
        self.assertTrue(self.check("profile", "mnist", "--steps", "4"))
        for text in (
            "Wick, tf32: 4 calls take 0.075 ms of 1.000; PyTorch tuned, tf32: 64 calls take 0.816 ms of 1.250\n",
            "| 80.0% | 0.060 | 2 | `conv` |\n| 13.3% | 0.010 | 1 | `wick::loss()` |",
            "| 2.6% | 0.021 | 4 | 2 others |",
        ):
            self.assertIn(text, self.page.read_text())

    def test_a_log_that_is_missing_or_has_no_steps_is_an_error(self):
        self.has_cupti = False
        self.assertFalse(self.check("profile", "mnist"))
        self.assertIn("logged nothing", self.page.read_text())
        with self.assertRaisesRegex(ProgramError, "none ran once in each of 5 steps"):
            profiles.steady_kernels(kernel_log(4), 5)


class LayingOut(InScratch):
    def setUp(self):
        super().setUp()
        self.stack.enter_context(mock.patch.object(lay_out, "CIFAR_FILE_IMAGES", 10))
        makers = dict.fromkeys(generated.SETS, lambda folder: (folder / "made").touch())
        self.stack.enter_context(mock.patch.dict(generated.SETS, makers))
        for label in range(10):
            for name in (f"test/c{label}/0", *(f"train/c{label}/{number}" for number in range(5))):
                self.photo(f"images/{name}.png", (label, 100, 200))

    def test_an_archive_of_cifars_images_becomes_its_binary_edition_and_the_rest_is_made_up(self):
        path = self.scratch / "any.tar.xz"
        with tarfile.open(path, "w:xz") as archive:
            archive.add(self.scratch / "images", "top")
        out = self.scratch / "out"
        self.assertEqual(
            lay_out.lay_out(out, [path]), {"mnist": "generated", "cifar10": str(path), "pets": "generated"}
        )
        train = b"".join((out / f"cifar10/data_batch_{number}.bin").read_bytes() for number in range(1, 6))
        records = [train[first : first + 3073] for first in range(0, len(train), 3073)]
        self.assertCountEqual(records, [bytes([n] * 1025 + [100] * 1024 + [200] * 1024) for n in range(10)] * 5)
        self.assertTrue((out / "pets/made").exists())
        self.assertEqual(list(out.rglob("*.png")), [])

    def test_a_folder_of_sets_is_used_in_place(self):
        for name in ("pets/train/cat/0.png", "pets/train/dog/0.png"):
            self.photo(f"all/{name}")
        for name in ("mnist/train-images-idx3-ubyte.gz", "cifar10/data_batch_1.bin"):
            (self.scratch / "all" / name).parent.mkdir()
            (self.scratch / "all" / name).touch()
        lay_out.lay_out(self.scratch / "out", [self.scratch / "all"])
        for name in ("mnist", "cifar10", "pets"):
            self.assertTrue((self.scratch / "out" / name).samefile(self.scratch / "all" / name))

    def test_what_is_no_set_is_refused(self):
        def refuses(path, message):
            with self.assertRaisesRegex(lay_out.DataError, message):
                lay_out.lay_out(Path(tempfile.mkdtemp(dir=self.scratch), "out"), [self.scratch / path])

        refuses("images/test/c0/0.png", "neither a folder nor a tar archive")
        refuses("images/test/c0", "holds neither MNIST")
        self.photo("images/test/c0/0.png", side=33)
        refuses("images", "is 33 x 33")
        self.photo("images/train/c0/5.png")
        refuses("images", "has 51 images")
