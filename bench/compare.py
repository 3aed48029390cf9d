"""Compares Wick's recipes with their PyTorch twins. Exits with 1 if a check fails, and 2 if a program does."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from comparison import tuning
from comparison.accuracy import accuracy
from comparison.cores import cores
from comparison.curves import curves
from comparison.growth import growth, memory
from comparison.inference import MODELS as SERVED_MODELS
from comparison.inference import inference
from comparison.kernels import kernels
from comparison.parity import parity
from comparison.profiles import profile
from comparison.race import race
from comparison.recipes import MODELS, RECIPES, THE_FIVE
from comparison.runner import ProgramError, Runner
from comparison.speed import speed
from comparison.survey import survey

ROOT = Path(__file__).resolve().parent.parent
PRECISIONS = ("fp32", "tf32", "bf16")
# For Wick, for the oneDNN of either side, and for PyTorch's own kernels and its MKL.
AVX2 = {
    "WICK_CPU_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def list_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        words = list(dict.fromkeys(filter(None, text.split(","))))
        if not set(words) <= set(choices):
            raise argparse.ArgumentTypeError(f"got {text!r}, but wants some of {','.join(choices)}")
        return words

    return parse


def named_tuning(text: str) -> tuple[str, list[str]]:
    scope, _, tunings = text.rpartition("=")
    scopes = ["", *RECIPES, *(f"{name}:{precision}" for name in RECIPES for precision in PRECISIONS)]
    if scope not in scopes or not tunings.strip(","):
        raise argparse.ArgumentTypeError(f"got {text!r}, but wants the like of fused,pages or pets:bf16=fused,pages")
    return scope, list_of(tuning.TUNINGS)(tunings)


def add_recipe_options(command: argparse.ArgumentParser, check: object) -> None:
    if check in (accuracy, curves, race, survey, cores, profile):
        command.add_argument("recipes", choices=RECIPES, nargs=1)
    else:
        default = "six" if check is parity else "five"
        names = f"any of {', '.join(RECIPES)}, or models for the last eight; default: the first {default}"
        command.add_argument("recipes", metavar="RECIPE", nargs="*", help=names)
    source = command.add_mutually_exclusive_group(required=check is not parity)
    source.add_argument("--data", type=Path, metavar="DIR")
    source.add_argument("--generated", action="store_true", help="make up data, in place of --data")
    command.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    if check in (speed, survey, cores, profile):
        precisions = "such as fp32,bf16; default: the device's"
        command.add_argument("--precision", type=list_of(PRECISIONS), metavar="LIST", help=precisions)
    else:
        command.add_argument("--precision", choices=PRECISIONS, help="default: the device's")
    if check in (accuracy, curves):
        command.add_argument("--keep", type=Path, metavar="DIR", help="keep the twin's runs here, and reuse them")
    if check is curves:
        command.add_argument("--steps", type=int, required=True)
        command.add_argument("--svg", type=Path, required=True, metavar="FILE", help="where the drawing goes")
        command.add_argument("--eval", action="store_true", help="also score the test set")
    if check is race:
        tunings = f"the twin's, or empty for none; default: {','.join(tuning.USUAL)}"
        command.add_argument("--tuned", type=list_of(tuning.TUNINGS), default=tuning.USUAL, help=tunings)
    if check in (survey, cores, profile):
        command.add_argument("--steps", type=int, help="of each run, whose second half counts; default: the recipe's")
    if check in (race, survey, cores, profile):
        command.add_argument("--out", type=Path, metavar="FILE", help="gets the Markdown after each run")
    if check is survey:
        command.add_argument("--compile", action="store_true", help="torch.compile takes the place of as written")
    if check is memory:
        command.add_argument("--steps", type=int, default=2000)


def add_speed_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--out", type=Path, metavar="DIR", help="for the table, the chart and the figures; what it holds is reused")
    add("--repeats", type=int, default=3, help="turns for each side, at least 3; 0 holds only the trial")
    add("--seconds", type=float, default=2.5, help="to time in each run, which takes at least 2 steps for it")
    add("--trial", type=list_of(tuning.TUNINGS), default=[], metavar="LIST", help="tunings to try the other way")
    add(
        "--tuned",
        type=named_tuning,
        action="append",
        default=[],
        metavar="[RECIPE[:PRECISION]=]LIST",
        help=f"takes these without a trial, out of {','.join(tuning.TUNINGS)}; may be repeated",
    )


def add_kernel_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--filter", default="", metavar="REGEX", help="picks rows of wick-bench, such as conv/pbt/.*/forward/fp32")
    add("--repeats", type=int, default=1, help="turns for each side")
    add("--seconds", type=float, default=0.05, help="to time each row, at least")
    add("--cifar", type=Path, metavar="DIR", help="adds its loader; it holds cifar-10-batches-py")
    add("--photos", type=Path, metavar="DIR", help="adds the loader of this image folder")
    add("--all-reduce", action="store_true", help="adds sums over two ranks")


def add_inference_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--models", type=list_of(SERVED_MODELS), default=SERVED_MODELS, metavar="LIST", help="default: all six")
    add("--repeats", type=int, default=5, help="turns for each side")
    add("--seconds", type=float, default=0.5, help="to time in each turn, which takes at least 3 calls")
    add("--keep", type=Path, metavar="DIR", help="keep the models' files here, and reuse them")
    add("--out", type=Path, metavar="DIR", help="gets the tables, as inference.md")


def parse_options(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Flags after -- go to both programs.")
    commands = parser.add_subparsers(required=True, metavar="CHECK")
    for check in (speed, survey, cores, profile, kernels, inference, growth, memory, parity, accuracy, curves, race):
        command = commands.add_parser(check.__name__, help=check.__doc__, description=check.__doc__)
        is_measurement = check in (speed, survey, cores, profile, kernels, growth, memory, race)
        command.set_defaults(check=check, recipes=[], keep=None, avx2=False, finds_set=is_measurement)
        command.add_argument("--build", type=Path, default=ROOT / "build", metavar="DIR", help="Wick's build folder")
        command.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides")
        if check is not inference:
            command.add_argument("--batch-size", type=int, help="default: the recipe's")
        timeout = 7200 if check is race else 900
        command.add_argument("--timeout", type=float, default=timeout, metavar="SECONDS", help="for each program run")
        if is_measurement:
            command.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
        if check is kernels:
            add_kernel_options(command)
        elif check is inference:
            add_inference_options(command)
        else:
            add_recipe_options(command, check)
        if check is speed:
            add_speed_options(command)
        if check is growth:
            command.add_argument("--repeats", type=int, default=3, help="turns for each batch size, at least 3")
    own = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:own])
    options.flags = words[own + 1 :]
    names = [name for word in options.recipes for name in (MODELS if word == "models" else [word])]
    options.recipes = list(dict.fromkeys(names)) or THE_FIVE + (["speedrun"] if options.check is parity else [])
    if unknown := [name for name in options.recipes if name not in RECIPES]:
        parser.error(f"no recipe is called {unknown[0]}; choose from {', '.join(RECIPES)}")
    if (options.check is growth or (options.check is speed and options.repeats != 0)) and options.repeats < 3:
        parser.error("--repeats must be at least 3: timings drift")
    if options.check in (kernels, inference) and (options.repeats < 1 or options.flags):
        parser.error("--repeats must be at least 1, and the rows take no flags after --")
    if options.check in (curves, memory, survey, cores, profile) and options.steps is not None and options.steps < 2:
        parser.error("--steps must be at least 2")
    if options.check is cores and (options.device != "cpu" or not 0 < options.threads <= len(os.sched_getaffinity(0))):
        parser.error("cores needs --device cpu, and no more --threads than there are cores")
    return options


def run_check(options: argparse.Namespace, scratch: Path) -> bool:
    if options.check in (kernels, inference):
        return options.check(options, scratch)
    runners = [Runner(options, name, scratch) for name in options.recipes]
    if options.check is speed:
        return speed(runners)
    passed = [options.check(runner) for runner in runners]
    return all(passed)


def main() -> int:
    options = parse_options(sys.argv[1:])
    # wick-pets and its twin would replace the final.pt that is there.
    os.environ.pop("DATA_ROOT", None)
    if options.avx2:
        os.environ.update(AVX2)
    with tempfile.TemporaryDirectory(prefix="wick-compare-") as scratch:
        try:
            return 0 if run_check(options, Path(scratch)) else 1
        except (ProgramError, OSError) as error:
            print(f"compare: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
