"""Prints all-reduce bandwidth by size for the ring, Gloo's own and PyTorch. Run it with PyTorch's Python."""

import argparse
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIZES = [4, 1 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20]
COLUMNS = {"ring": "Wick's ring", "gloo": "Gloo's own", "pytorch": "PyTorch"}


def calls_for(size: int) -> int:
    return max(5, min(200, (128 << 20) // size))


def size_text(size: int) -> str:
    unit, shift = ("MiB", 20) if size >> 20 else ("KiB", 10) if size >> 10 else ("B", 0)
    return f"{size >> shift} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent.parent / "build")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="in each, the programs take turns")
    options = parser.parse_args()

    programs = [[options.build / "bin/wick-bench-all-reduce"], [sys.executable, HERE / "../pytorch/all_reduce.py"]]
    arguments = [str(options.ranks), *(f"{size}:{calls_for(size)}" for size in SIZES)]
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _ in range(options.rounds):
        for program in programs:
            output = subprocess.run([*program, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
            # PyTorch's Gloo prints lines of its own.
            for name, size_in_bytes, taken in re.findall(r"(\w+) (\d+) (\d+\.\d+)$", output, re.MULTILINE):
                times[name, int(size_in_bytes)].append(float(taken))
        programs.reverse()

    print(f"Float32 sums over {options.ranks} ranks: a call's median time, and the tensor's size over that.\n")
    print(f"| Size | {' | '.join(COLUMNS.values())} |\n|---|---|---|---|")
    for size in SIZES:
        medians = (statistics.median(times[name, size]) for name in COLUMNS)
        cells = (f"{seconds * 1e3:.3f} ms, {size / seconds / 1e9:.2f} GB/s" for seconds in medians)
        print(f"| {size_text(size)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
