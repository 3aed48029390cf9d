"""The stages that run GoogleTest programs, alone or under compute-sanitizer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from host import find_tool
from jobs import Job, Outcome
from session import Finding, Session, Verdict, fenced, table


@dataclass(frozen=True)
class Suite:
    program: str
    filter: str = "*"
    shards: int = 1


# Every test of these programs needs a GPU. Elsewhere, those that do have a target such as cuda_float32 in their names.
GPU_PROGRAMS = ("cuda_tests", "nccl_tests")

SUITES = [
    Suite("ops_tests", shards=7),
    Suite("nn_tests", shards=3),
    Suite("optim_tests"),
    Suite("tensor_tests"),
    Suite("transforms_tests"),
    Suite("cuda_tests", "*-Graph.*", shards=4),
]
GRAPHS = [Suite("cuda_tests", "Graph.*", shards=4)]
# Each of these tests starts its own ranks, which take turns on one card if there are too few.
COLLECTIVES = Suite("nccl_tests", shards=3)
DATA_PARALLEL = Suite("parallel_tests", "*/cuda_*", shards=4)
DATA_PARALLEL_ON_CPU = Suite("parallel_tests", "JoinedBatch.*/cpu_2:OnRanks.AResumed*/cpu")
# Each of Wick's own kernels, and cuDNN's and cuBLASLt's calls, on small tensors.
MEMCHECK = [
    Suite("ops_tests", "*/cuda_float32:*/cuda_bfloat16", shards=12),
    Suite("optim_tests", "*/cuda_float32", shards=2),
    Suite("tensor_tests", "*/cuda_float32", shards=2),
    Suite("transforms_tests", "*/cuda_float32", shards=2),
]
# The kernels that use shared memory.
RACECHECK = [
    Suite("ops_tests", ":".join(f"{name}.*/cuda_float32" for name in ("BatchNorm", "Loss", "Reduce", "Softmax")), 12),
    Suite("optim_tests", "Optimizers.*/cuda_float32", shards=4),
]

MOST_FAILURES_SHOWN = 10


def read_tests(output: str) -> list[tuple[str, str, str]]:
    """Each test's name, its ending (OK, FAILED, SKIPPED, or UNFINISHED after a crash) and what it printed."""
    tests = []
    for part in output.split("[ RUN      ] ")[1:]:
        name, _, printed = part.partition("\n")
        ending = re.search(rf"\[ +(OK|FAILED|SKIPPED) +\] {re.escape(name)}\b", printed)
        tests.append((name, ending[1], printed[: ending.start()]) if ending else (name, "UNFINISHED", printed))
    return tests


def judge(runs: Mapping[str, Sequence[Outcome]], gpu: bool) -> Finding:
    """`runs` has each program's shards. Every program must pass a test, and with `gpu` one that ran there."""
    rows: list[tuple[str, int, int, int, int]] = []
    problems: list[str] = []
    failures: list[tuple[str, str]] = []
    for program, shards in runs.items():
        tests = [test for shard in shards for test in read_tests(shard.output)]
        passed = [name for name, ending, _ in tests if ending == "OK"]
        on_gpu = [name for name in passed if gpu and (program in GPU_PROGRAMS or "/cuda_" in name)]
        failed = [test for test in tests if test[1] in ("FAILED", "UNFINISHED")]
        rows.append((program, len(passed), len(on_gpu), len(failed), len(tests) - len(passed) - len(failed)))
        failures += [(f"{name}: {ending.lower()}", printed) for name, ending, printed in failed]
        for shard in shards:
            if shard.problem:
                problems.append(f"{shard.job.name} {shard.problem}")
                if all(ending in ("OK", "SKIPPED") for _, ending, _ in read_tests(shard.output)):
                    failures.append((problems[-1], shard.output))
        if not (on_gpu if gpu else passed):
            problems.append(f"{program} passed no {'GPU ' if gpu else ''}test")

    _, passes, gpu_passes, fails, _ = zip(*rows, strict=True)
    summary = f"{sum(passes)} passed, {sum(gpu_passes)} of them on the GPU; {sum(fails)} failed"
    details = [table(["Program", "Passed", "On the GPU", "Failed", "Skipped"], rows)]
    details += [f"{title}\n\n{fenced(printed, 2000)}" for title, printed in failures[:MOST_FAILURES_SHOWN]]
    if problems or failures:
        rest = [title for title, _ in failures[MOST_FAILURES_SHOWN:]]
        details.append(fenced("\n".join([*problems, *rest])))
        return Finding(Verdict.FAILED, "; ".join([summary, *problems[:2]]), "\n\n".join(details))
    return Finding(Verdict.PASSED, summary, "\n\n".join(details))


def run_suites(
    session: Session, suites: Sequence[Suite], wrapper: Sequence[str] = (), **variables: str
) -> dict[str, list[Outcome]]:
    variables |= {"WICK_TESTS_DIR": str(session.bundle / "tests"), "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    jobs = [
        Job(
            f"{suite.program} {shard + 1}/{suite.shards}",
            [*wrapper, session.program(suite.program), f"--gtest_filter={suite.filter}", "--gtest_color=no"],
            {**variables, "GTEST_TOTAL_SHARDS": str(suite.shards), "GTEST_SHARD_INDEX": str(shard)},
        )
        for suite in suites
        for shard in range(suite.shards)
    ]
    outcomes = iter(session.run(*jobs))
    return {suite.program: [next(outcomes) for _ in range(suite.shards)] for suite in suites}


def run_on_cpu(session: Session) -> Finding:
    in_float32 = [replace(suite, filter="*/cpu_float32") for suite in SUITES if suite.program not in GPU_PROGRAMS]
    on_ranks = [DATA_PARALLEL_ON_CPU] if session.program(DATA_PARALLEL_ON_CPU.program).exists() else []
    return judge(run_suites(session, in_float32 + on_ranks), gpu=False)


def run_on_gpu(session: Session) -> Finding:
    return judge(run_suites(session, SUITES), gpu=True)


def replay_graphs(session: Session) -> Finding:
    return judge(run_suites(session, GRAPHS), gpu=True)


def run_on_ranks(session: Session, suite: Suite) -> Finding:
    if not all(session.program(needed.program).exists() for needed in (COLLECTIVES, suite)):
        return Finding(Verdict.SKIPPED, "The bundle was built without NCCL or Gloo")
    return judge(run_suites(session, [suite], NCCL_DEBUG="WARN"), gpu=True)


def sanitize(session: Session, suites: Sequence[Suite], options: Sequence[str], **variables: str) -> Finding:
    tool = find_tool("compute-sanitizer")
    if tool is None:
        return Finding(Verdict.SKIPPED, "compute-sanitizer is neither on PATH nor in CUDA_HOME")
    runs = run_suites(session, suites, [tool, "--error-exitcode", "99", *options], **variables)
    if any("Device not supported" in shard.output for shards in runs.values() for shard in shards):
        return Finding(Verdict.SKIPPED, "compute-sanitizer does not support this device, or this sandbox")
    return judge(runs, gpu=True)


def memcheck(session: Session) -> Finding:
    # Without the cache each tensor is an allocation of its own, whose ends the tool knows. Wick checks every
    # status itself, and the libraries provoke some on purpose.
    return sanitize(session, MEMCHECK, ["--tool", "memcheck", "--report-api-errors", "no"], WICK_NO_CACHE="1")


def racecheck(session: Session) -> Finding:
    return sanitize(session, RACECHECK, ["--tool", "racecheck", "--kernel-name", "kns=wick"])
