"""Runs the manual's programs as their pages say, on a small made-up set in Fashion-MNIST's format.

PROGRAMS names their folder, and LAUNCHER the `wick` tool if this build can run several ranks.
"""

import csv
import json
import os
import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAMS = Path(os.environ["PROGRAMS"])
LAUNCHER = os.environ.get("LAUNCHER", "")


def write_split(folder, prefix, count):
    """An image of class k is black but for its rows 2k and 2k + 1."""
    labels = bytes((i + 3) % 10 for i in range(count))
    images = b"".join((bytes(56 * label) + b"\xff" * 56).ljust(784, b"\0") for label in labels)
    (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + labels)
    (folder / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + images)


class Programs(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "data").mkdir()
        write_split(self.folder / "data", "train", 1280)
        write_split(self.folder / "data", "t10k", 50)

    def output_of(self, *command):
        # Wick speaks only HTTP, so a program that misses the data fails without a download.
        environment = os.environ | {"WICK_DATA_MIRROR": "file:///none"}
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def expect_a_trained_model(self):
        expected = "accuracy 1 on 50 images\nguess: Dress, truth: Dress\n"
        self.assertEqual(self.output_of(PROGRAMS / "docs-tutorial-evaluate"), expected)

    def test_the_tutorial_trains_saves_and_reloads(self):
        first, second = re.findall(r"epoch \d: loss (\S+)", self.output_of(PROGRAMS / "docs-tutorial-train"))
        self.assertLess(float(second), float(first))
        self.expect_a_trained_model()

    def test_the_tutorial_trains_in_parallel(self):
        launch = [LAUNCHER, "launch", "--nproc", "2"] if LAUNCHER else []
        output = self.output_of(*launch, PROGRAMS / "docs-tutorial-parallel")
        self.assertIn(f"trained on {2 if LAUNCHER else 1} x ", output)
        self.expect_a_trained_model()

    def test_the_training_program_writes_the_documented_metrics(self):
        self.output_of(PROGRAMS / "docs-training-linear", "--out", "run")
        records = [json.loads(line) for line in (self.folder / "run/metrics.jsonl").read_text().splitlines()]
        self.assertEqual(list(records[0]), ["step", "epoch", "split", "loss", "lr", "seconds"])
        self.assertEqual(list(records[-1]), ["step", "split", "loss", "accuracy", "samples", "balanced_accuracy"])
        self.assertEqual(records[-1]["accuracy"], 1)

    def test_the_opening_examples_print_what_their_pages_say(self):
        for name in ("cat", "dog"):
            (self.folder / "photos" / name).mkdir(parents=True)
            (self.folder / "photos" / name / "0.ppm").write_bytes(b"P6 1 1 255\nabc")
        expected = {
            "autograd-gradient": r"2\D+4\D+6",
            "data-batches": r"\A(128 images, mean 0\.0714\d*\n){10}\Z",
            "datasets-fashion": r"\A1280 images of 10 classes",
            "files-weights": r"\A\Z",
            "images-folder": r"\A2 images of 2 classes",
            "optim-fit": r"\A(3\n|3\.0|2\.9)",
            "pytorch-step": r"\A\Z",
            "tensors-means": r"\d\n\Z",
            "transforms-augment": r"\A-0\.6\d+\n\Z",
        }
        for program, pattern in expected.items():
            with self.subTest(program):
                self.assertRegex(self.output_of(PROGRAMS / f"docs-{program}"), pattern)

    def test_the_distributed_examples_run_on_several_ranks(self):
        launch = [LAUNCHER, "launch", "--nproc", "2"] if LAUNCHER else []
        self.assertEqual(self.output_of(*launch, PROGRAMS / "docs-collectives-sum"), f"{2 if LAUNCHER else 1} ranks\n")
        self.output_of(*launch, PROGRAMS / "docs-distributed-ranks")
        self.assertTrue((self.folder / "model.safetensors").exists())

    def test_the_search_runs_the_training_program(self):
        (self.folder / "linear").symlink_to(PROGRAMS / "docs-training-linear")
        self.output_of(PROGRAMS / "docs-population-search", "--data", "data", "--out", "search")
        trials = csv.DictReader((self.folder / "search/trials.csv").read_text().splitlines())
        self.assertEqual([float(trial["lr"]) for trial in trials], [0.01, 0.1])


if __name__ == "__main__":
    unittest.main()
