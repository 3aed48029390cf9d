"""Compares Wick's loader with PyTorch's DataLoader, and checks how indexing an image folder scales."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
TURNS = 3
FILES_IN_A_CLASS = 1000
# Three lists of 8-byte numbers in the loader, and in the index a label, a size and a short name.
MOST_BYTES_FOR_A_FILE = 128


def measure(*command: object) -> dict[str, float]:
    words = [str(word) for word in command]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True, timeout=600).stdout)


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def verdict(passed: bool, text: str) -> bool:
    print(f"{'ok    ' if passed else 'FAILED'}  {text}", flush=True)
    return passed


def compare(wick: Path, what: str, path: Path, least: float) -> bool:
    def twin(workers: int) -> float:
        return measure(sys.executable, "-W", "ignore", HERE / "../pytorch/loading.py", what, path, workers)["rate"]

    cores = len(os.sched_getaffinity(0))
    tried = {workers: twin(workers) for workers in sorted({0, cores // 2, cores, 2 * cores})}
    print(f"{what}, PyTorch by workers:", ", ".join(f"{workers}: {rate:,.0f}" for workers, rate in tried.items()))
    best = max(tried, key=tried.__getitem__)
    ours, theirs = zip(*((measure(wick, what, path)["rate"], twin(best)) for _ in range(TURNS)), strict=True)
    print(f"{what}, images/s: Wick {spread(ours, ',.0f')}, PyTorch with {best} workers {spread(theirs, ',.0f')}")
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return verdict(statistics.median(ratios) >= least, f"{what}: {spread(ratios, '.1f')} times, at least {least}")


def fill(root: Path, photo: Path, files: int) -> None:
    for label in range(files // FILES_IN_A_CLASS):
        folder = root / f"class{label:04}"
        folder.mkdir(parents=True)
        first = shutil.copy(photo, folder / "image000000.jpg")
        for number in range(1, FILES_IN_A_CLASS):
            os.link(first, folder / f"image{number:06}.jpg")


def check_indexing(wick: Path, photo: Path, files: int) -> bool:
    results = []
    with tempfile.TemporaryDirectory(prefix="wick-index-") as scratch:
        roots = Path(scratch, "small"), Path(scratch, "large")
        fill(roots[0], photo, files)
        fill(roots[1], photo, 10 * files)
        for what in ("index", "index-unchecked"):
            turns = [[measure(wick, what, root) for root in roots] for _ in range(2 * TURNS + 1)]
            growth = [large["seconds"] / small["seconds"] for small, large in turns]
            seconds = [statistics.median(turn[size]["seconds"] for turn in turns) for size in (0, 1)]
            text = f"{what}: {seconds[0]:.3f} s for {files:,} files and {seconds[1]:.3f} s for ten times as many"
            # Exactly linear growth would fall on either side of 10 by chance.
            results.append(verdict(statistics.median(growth) <= 11, f"{text}, a factor of {spread(growth, '.1f')}"))
            each = statistics.median(large["peak_bytes"] - small["peak_bytes"] for small, large in turns) / (9 * files)
            results.append(
                verdict(each <= MOST_BYTES_FOR_A_FILE, f"{what}: {each:.0f} bytes of peak memory for a file")
            )
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cifar", type=Path, required=True, metavar="DIR", help="holds cifar-10-batches-py")
    parser.add_argument(
        "--photos", type=Path, required=True, metavar="DIR", help="an image folder of JPEGs of one size"
    )
    parser.add_argument("--files", type=int, default=20_000, help="in the smaller folder that is indexed")
    parser.add_argument("--build", type=Path, default=HERE.parent.parent / "build", metavar="DIR")
    options = parser.parse_args()
    wick = options.build / "bin" / "wick-bench-loading"
    photo = next(options.photos.rglob("*.jpg"), None)
    if not wick.exists():
        parser.error(f"{wick} is missing; run `make test`, or give --build")
    if photo is None:
        parser.error(f"{options.photos} holds no .jpg file")
    results = [
        compare(wick, "cifar", options.cifar, 10),
        compare(wick, "photos", options.photos, 2),
        compare(wick, "augment", options.photos, 3),
        check_indexing(wick, photo, options.files),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
