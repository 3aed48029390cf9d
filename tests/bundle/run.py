"""Tests and measures Wick on this machine's GPU, within a budget of time. Run it with the Python that has PyTorch.

It exits with 1 if a stage failed. Without a usable GPU it stops at once; after any other failure it goes on.
"""

import argparse
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import host
import stages
from jobs import Job
from session import Finding, Session, Stage, Verdict, fenced

OUTPUTS = ("report.md", "log.txt", "device.json", "benchmarks.json")
# A rehearsal times nothing, and threads that spin would slow it severalfold on a busy machine.
REHEARSING = {"CUDA_VISIBLE_DEVICES": "", "OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}


def run_command(session: Session, command: str) -> Finding:
    variables = {"PATH": f"{session.bundle / 'bin'}:{os.environ['PATH']}"}
    [outcome] = session.run(Job("the command", ["sh", "-c", command], variables))
    print(outcome.output, end="")
    verdict = Verdict.FAILED if outcome.problem else Verdict.PASSED
    return Finding(verdict, f"`{command}` {outcome.problem or 'succeeded'}", fenced(outcome.output, 100_000))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=stages.describe(), formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, metavar="DIR", help=f"the folder for {', '.join(OUTPUTS)}")
    work = parser.add_mutually_exclusive_group()
    work.add_argument("--stages", metavar="A,B", help="stages and groups; without it, the group `default`")
    work.add_argument("--command", help="run this instead, with the bundle's programs and libraries at hand")
    budget = f"the budget, which the stages' limits must fit; default: {stages.BUDGET}, or with --cpu their sum"
    parser.add_argument("--seconds", type=float, help=budget)
    data = "MNIST, CIFAR-10 or two classes of photos, as a folder or a tar archive; may be repeated"
    parser.add_argument("--data", type=Path, action="append", default=[], metavar="PATH", help=data)
    parser.add_argument("--cpu", action="store_true", help="rehearse on the CPU, at tiny sizes")
    return parser


def plan(options: argparse.Namespace) -> tuple[list[Stage], float]:
    """The stages, and the seconds for all of them."""
    if options.command is not None:
        chosen = [stages.PROBE, Stage("command", 1, partial(run_command, command=options.command))]
    elif options.stages is not None:
        chosen = stages.choose(options.stages.split(","))
    else:
        chosen = stages.choose(stages.REHEARSAL if options.cpu else ["default"])
    seconds = options.seconds
    if seconds is None:
        seconds = max(stages.BUDGET, stages.total(chosen)) if options.cpu else stages.BUDGET
    stages.check_fit(chosen, seconds)
    return chosen, seconds


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        chosen, seconds = plan(options)
    except stages.ChoiceError as error:
        parser.error(str(error))
    bundle = Path(__file__).resolve().parent
    if not (bundle / "bin").is_dir():
        parser.error("this is the script's source; `make gpu-bundle` puts it beside its programs")
    if missing := [path for path in options.data if not path.exists()]:
        parser.error(f"--data: {missing[0]} is not there")
    if taken := [name for name in OUTPUTS if (options.out / name).exists()]:
        parser.error(f"{options.out} already holds {taken[0]}; choose another folder")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "log.txt").touch()
    except OSError as error:
        parser.error(f"cannot write into {options.out}: {error.strerror}")

    # Unwinding kills the jobs, which a signal to this process's group does not reach.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="wick-bundle-", ignore_cleanup_errors=True) as scratch:
        environment = {
            **os.environ,
            **(REHEARSING if options.cpu else {}),
            "LD_LIBRARY_PATH": host.library_path(bundle, Path(scratch)),
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": scratch,
            "WICK_TESTS_DIR": str(bundle / "tests"),
            # The stages share their timed convolution plans, and use no earlier run's.
            "WICK_PLAN_CACHE": f"{scratch}/conv-plans.tsv",
            "XDG_CACHE_HOME": scratch,
        }
        session = Session(bundle, options.out.resolve(), Path(scratch), environment, not options.cpu, options.data)
        return 0 if session.take(chosen, seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
