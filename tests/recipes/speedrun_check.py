"""Holds a whole float64 run of wick-speedrun on ten images to its twin, to the schedules' ends and the six views."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
from comparison import parity
from comparison.runner import TWINS, Result

# The whitening's bias is frozen in the last. Each is one step.
EPOCHS = 4
FLAGS = f"--data . --device cpu --threads 1 --precision fp64 --batch-size 6 --epochs {EPOCHS}"


def write_cifar(folder):
    """As many images as small-speedrun expects."""
    random = np.random.default_rng(0)
    for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
        records = random.integers(0, 256, (2, 1 + 3 * 32 * 32), dtype=np.uint8)
        records[:, 0] %= 10
        records.tofile(folder / f"{name}.bin")


def main():
    recipe = [Path(sys.argv[1]).resolve()]
    with tempfile.TemporaryDirectory() as scratch:

        def run(program, out, *flags):
            subprocess.run([*program, *FLAGS.split(), "--out", out, *flags], cwd=scratch, check=True, timeout=300)
            return Result(Path(scratch, out))

        write_cifar(Path(scratch))
        start = "--init", run(recipe, "start", "--steps", "0", "--no-eval").weights_file
        wick = run(recipe, "wick", *start, "--dump-batches", "batches")
        twin = run([sys.executable, TWINS / "speedrun.py"], "twin", *start, "--replay", "batches")
        [ours], [theirs] = wick.column("test", "loss"), twin.column("test", "loss")
        results = parity.check_float64("a whole run", wick, twin, EPOCHS)
        results.append(parity.check_within("the loss of the six views", abs(ours / theirs - 1), 1e-6))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
