"""Tests and measures Wick on this machine's GPU, within nine minutes. Run it with the Python that has PyTorch.

It goes on after failures, and exits with 1 if a stage failed. Without a GPU it says so and runs the CPU part.
"""

import argparse
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import host
import programs
import suites
from session import Session, Stage, Verdict

# Ten seconds short of nine minutes, for starting Python and for killing what is still running.
SECONDS = 530
OUTPUTS = ("report.md", "log.txt", "device.json", "benchmarks.json")

GLIBC = Stage("C library", 1, host.check_glibc)
HOST = [Stage("Host", 20, host.describe_host), Stage("Libraries", 20, host.check_libraries)]
GPU = Stage("GPU", 20, host.find_gpu)
# The limits add up to more than there is, as few stages reach theirs. So the slowest and least telling come last.
ON_GPU = [
    Stage("Device description", 15, host.describe_device),
    Stage("Tests", 120, suites.run_on_gpu),
    Stage("Graph replay against eager", 40, suites.replay_graphs),
    Stage("Collectives", 90, partial(suites.run_on_ranks, suite=suites.COLLECTIVES)),
    Stage("Data-parallel training", 90, partial(suites.run_on_ranks, suite=suites.DATA_PARALLEL)),
    Stage("Kernel benchmarks", 80, programs.benchmark_gpu),
    Stage("Parity with the twins", 110, partial(programs.compare, check="parity", device="cuda")),
    # Each recipe starts PyTorch six times, so there is no time for all.
    Stage(
        "Speed beside the twins", 170, partial(programs.compare, check="speed", device="cuda", only=["mnist", "cifar"])
    ),
    Stage("Memcheck", 120, suites.memcheck),
    Stage("Racecheck", 90, suites.racecheck),
]
ON_CPU = [
    Stage("Tests on the CPU", 150, suites.run_on_cpu),
    Stage("Each benchmark once, on the CPU", 100, programs.benchmark_cpu),
    # The bundle has no oneDNN, without which the larger recipes take minutes.
    Stage(
        "Parity with a twin on the CPU", 200, partial(programs.compare, check="parity", device="cpu", only=["mnist"])
    ),
]


def take_stages(session: Session, cpu: bool) -> str:
    """Returns what they covered."""
    if session.take(GLIBC) is not Verdict.PASSED:
        return "No program can run here"
    for stage in HOST:
        session.take(stage)
    on_gpu = not cpu and session.take(GPU) is Verdict.PASSED
    if not on_gpu:
        # Nothing is timed here, and threads that spin would slow it severalfold on a busy machine.
        session.environment |= {"CUDA_VISIBLE_DEVICES": "", "OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}
    for stage in ON_GPU if on_gpu else ON_CPU:
        session.take(stage)
    return "The GPU part ran" if on_gpu else "Only the CPU part ran, and nothing on a GPU"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="DIR", help=f"the folder for {', '.join(OUTPUTS)}")
    parser.add_argument("--cpu", action="store_true", help="run only the CPU part, and expect no GPU")
    options = parser.parse_args()
    bundle = Path(__file__).resolve().parent
    if not (bundle / "bin").is_dir():
        parser.error("this is the script's source; `make gpu-bundle` puts it beside its programs")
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
        settings = {"LD_LIBRARY_PATH": host.library_path(), "TMPDIR": scratch, "PYTHONUNBUFFERED": "1"}
        session = Session(bundle, options.out.resolve(), {**os.environ, **settings}, SECONDS)
        return 0 if session.finish(take_stages(session, options.cpu)) else 1


if __name__ == "__main__":
    sys.exit(main())
