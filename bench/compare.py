"""Compares Wick's recipes with their PyTorch twins. Exits with 1 if a check fails, and 2 if a program does."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from comparison.accuracy import accuracy
from comparison.curves import curves
from comparison.parity import parity
from comparison.recipes import RECIPES
from comparison.runner import ProgramError, Runner
from comparison.speed import speed

ROOT = Path(__file__).resolve().parent.parent


def parse_options(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Flags after -- go to both programs.")
    commands = parser.add_subparsers(required=True, metavar="CHECK")
    for check in (speed, parity, accuracy, curves):
        command = commands.add_parser(check.__name__, help=check.__doc__, description=check.__doc__)
        command.set_defaults(check=check, keep=None)
        if check is parity:
            command.add_argument("recipe", choices=RECIPES, nargs="?", help="default: all, with their sets in --data")
        else:
            command.add_argument("recipe", choices=RECIPES)
        source = command.add_mutually_exclusive_group(required=check is not parity)
        source.add_argument("--data", type=Path, metavar="DIR")
        source.add_argument("--generated", action="store_true", help="make up data, in place of --data")
        command.add_argument("--build", type=Path, default=ROOT / "build", metavar="DIR", help="Wick's build folder")
        command.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
        command.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
        command.add_argument("--batch-size", type=int, help="default: the recipe's")
        command.add_argument("--timeout", type=float, default=900, metavar="SECONDS", help="for each program run")
        command.add_argument("--precision", choices=["fp32", "tf32", "bf16"], help="default: the device's")
        if check is speed:
            command.add_argument("--repeats", type=int, default=3, help="turns for each side, at least 3")
            command.add_argument("--steps", type=int, help="in each turn, with the warm-up")
        if check in (accuracy, curves):
            command.add_argument("--keep", type=Path, metavar="DIR", help="keep the twin's runs here, and reuse them")
        if check is curves:
            command.add_argument("--steps", type=int, required=True)
            command.add_argument("--svg", type=Path, required=True, metavar="FILE", help="where the drawing goes")
            command.add_argument("--eval", action="store_true", help="also score the test set")
    own = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:own])
    options.flags = words[own + 1 :]
    if options.check is speed and options.repeats < 3:
        parser.error("--repeats must be at least 3: timings drift")
    if options.check is curves and options.steps < 2:
        parser.error("--steps must be at least 2")
    return options


def main() -> int:
    options = parse_options(sys.argv[1:])
    # wick-pets and its twin would replace the final.pt that is there.
    os.environ.pop("DATA_ROOT", None)
    with tempfile.TemporaryDirectory(prefix="wick-compare-") as scratch:
        try:
            names = [options.recipe] if options.recipe else RECIPES
            passed = [options.check(Runner(options, name, Path(scratch))) for name in names]
        except ProgramError as error:
            print(f"compare: {error}", file=sys.stderr)
            return 2
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
