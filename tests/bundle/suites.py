"""The stages that run GoogleTest programs, alone or under compute-sanitizer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from host import find_nvjpeg, find_tool
from jobs import Job, Outcome
from session import Finding, Session, Verdict, absent, fenced, table


@dataclass(frozen=True)
class Suite:
    program: str
    filter: str
    # The most processes that share its tests.
    shards: int = 1


@dataclass(frozen=True)
class Plan:
    on_gpu: Sequence[Suite]
    # For a rehearsal.
    on_cpu: Sequence[Suite]
    # The seconds after which a silent test is taken to hang.
    patience: float = 45
    variables: Mapping[str, str] = field(default_factory=dict)


def in_float32(device: str, *tests: str) -> str:
    return ":".join(f"{test}/{device}_float32" for test in tests)


# Every test of these programs needs a GPU. Elsewhere, those that do have a target such as cuda_float32 in their names.
GPU_PROGRAMS = ("cuda_tests", "nccl_tests")
SHARDS = {
    "ops_tests": 7,
    "attention_tests": 1,
    "nn_tests": 3,
    "optim_tests": 1,
    "tensor_tests": 1,
    "transforms_tests": 1,
}
# It stands in for tests that have no CPU part.
ANY_ON_CPU = [Suite("ops_tests", in_float32("cpu", "Loss.CrossEntropy"))]

SMOKE_TESTS = ("Conv.Plain", "Matmul.Linear", "BatchNorm.Training", "Loss.CrossEntropy")
SMOKE = Plan(
    [
        Suite("ops_tests", in_float32("cuda", *SMOKE_TESTS) + ":Conv.Plain/cuda_bfloat16", shards=5),
        Suite("cuda_tests", "Graph.EqualsEagerWithBatchNorm*:Training.MnistNet*", shards=2),
    ],
    [Suite("ops_tests", in_float32("cpu", *SMOKE_TESTS))],
)
SUITES = Plan(
    [
        *(Suite(program, "*-*/cpu_*", shards) for program, shards in SHARDS.items()),
        Suite("cuda_tests", "*-Graph.*:GpuJpeg.*:Miniature.*:FullSize.*", shards=3),
    ],
    [Suite(program, "*/cpu_float32", min(shards, 2)) for program, shards in SHARDS.items()],
    patience=60,
)
GRAPHS = Plan([Suite("cuda_tests", "Graph.*", shards=6)], ANY_ON_CPU, patience=20)
JPEG = Plan([Suite("cuda_tests", "GpuJpeg.*", shards=4)], ANY_ON_CPU, patience=20)
MODELS = Plan([Suite("cuda_tests", "Miniature.*:FullSize.*", shards=6)], ANY_ON_CPU)
# Each of these tests starts its own ranks, which take turns on one card if there are too few.
COLLECTIVES = Plan([Suite("nccl_tests", "*", shards=3)], ANY_ON_CPU, variables={"NCCL_DEBUG": "WARN"})
DATA_PARALLEL = Plan(
    [Suite("parallel_tests", "*/cuda_*", shards=4)],
    [Suite("parallel_tests", "JoinedBatch.*/cpu_2:OnRanks.AResumed*/cpu", shards=2)],
    variables=COLLECTIVES.variables,
)
# Each of Wick's own kernels, and cuDNN's and cuBLASLt's calls, on small tensors. Without the cache each tensor is an
# allocation of its own, whose ends the tool knows.
MEMCHECK = Plan(
    [
        Suite("ops_tests", "*/cuda_float32:*/cuda_bfloat16", shards=10),
        Suite("cuda_tests", "ConvForms.*:ColumnSums.*:RoundedCopies.*:GpuJpeg.*", shards=4),
        Suite("cuda_tests", "ConvBatchNorm.Equals*:ConvBatchNorm.Adds*"),
        *(Suite(program, "*/cuda_float32", 2) for program in ("optim_tests", "tensor_tests", "transforms_tests")),
    ],
    ANY_ON_CPU,
    patience=90,
    variables={"WICK_NO_CACHE": "1"},
)
# The kernels that use shared memory.
SHARING_TESTS = ("BatchNorm.*", "Loss.*", "Normalizations.*", "PixelLoss.*", "Reduce.*", "Softmax.*")
RACECHECK = Plan(
    [
        Suite("ops_tests", in_float32("cuda", *SHARING_TESTS), shards=12),
        Suite("optim_tests", "Optimizers.*/cuda_float32", shards=4),
    ],
    ANY_ON_CPU,
    patience=60,
)

MOST_FAILURES_SHOWN = 20


class Test(NamedTuple):
    name: str
    # OK, SKIPPED, FAILED, or UNFINISHED after a crash or a hang.
    ending: str
    printed: str

    @property
    def has_failed(self) -> bool:
        return self.ending in ("FAILED", "UNFINISHED")


@dataclass
class Tally:
    """Of one program."""

    waiting: list[str]
    abandoned: list[str] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    # The processes whose failure no test explains, as when a sanitizer has found something.
    faults: list[Outcome] = field(default_factory=list)

    def add(self, names: Sequence[str], outcome: Outcome) -> None:
        """A CUDA error can outlast its test, so what failed after the first failure gets another process."""
        ran = read_tests(outcome.output)
        failed = [test for test in ran if test.has_failed]
        settled = [test for test in ran if not test.has_failed]
        settled += [test._replace(printed=f"{test.printed}\nIts process {outcome.problem}.") for test in failed[:1]]
        self.tests += settled
        if not ran or (outcome.problem and not failed):
            self.faults.append(outcome)
        done = {test.name for test in settled}
        rest = [name for name in names if name not in done]
        # A process that settled nothing would do the same again.
        (self.waiting if len(rest) < len(names) else self.abandoned).extend(rest)


def read_names(listing: str) -> list[str]:
    names, suite = [], ""
    for line in listing.splitlines():
        if match := re.match(r"(\S+\.)( +#.*)?$", line):
            suite = match[1]
        elif suite and (match := re.match(r"  (\S+)", line)):
            names.append(suite + match[1])
    return [name for name in names if "DISABLED_" not in name]


def read_tests(output: str) -> list[Test]:
    tests = []
    for part in output.split("[ RUN      ] ")[1:]:
        name, _, printed = part.partition("\n")
        ending = re.search(rf"\[ +(OK|FAILED|SKIPPED) +\] {re.escape(name)}\b", printed)
        tests.append(Test(name, ending[1], printed[: ending.start()]) if ending else Test(name, "UNFINISHED", printed))
    return tests


def judge(tallies: Mapping[str, Tally], gpu: bool) -> Finding:
    """Every program must pass a test, and with `gpu` one that ran there."""
    rows: list[tuple[str, int, int, int, int, int]] = []
    problems: list[str] = []
    failures: list[tuple[str, str]] = []
    for program, tally in tallies.items():
        endings = [test.ending for test in tally.tests]
        passed = [test.name for test in tally.tests if test.ending == "OK"]
        on_gpu = [name for name in passed if gpu and (program in GPU_PROGRAMS or "/cuda_" in name)]
        failed = [test for test in tally.tests if test.has_failed]
        unrun = tally.waiting + tally.abandoned
        rows.append((program, len(passed), len(on_gpu), len(failed), endings.count("SKIPPED"), len(unrun)))
        failures += [(f"{test.name}: {test.ending.lower()}", test.printed) for test in failed]
        failures += [(f"{fault.job.name} {fault.problem or 'ran no test'}", fault.output) for fault in tally.faults]
        if unrun:
            problems.append(f"{program} did not get to {' '.join(unrun)}")
        if not (on_gpu if gpu else passed):
            problems.append(f"{program} passed no {'GPU ' if gpu else ''}test")

    _, passes, gpu_passes, fails, _, missed = zip(*rows, strict=True)
    summary = f"{sum(passes)} passed, {sum(gpu_passes)} of them on the GPU; {sum(fails)} failed; {sum(missed)} not run"
    details = [table(["Program", "Passed", "On the GPU", "Failed", "Skipped", "Not run"], rows)]
    details += [f"{title}\n\n{fenced(printed, 2000)}" for title, printed in failures[:MOST_FAILURES_SHOWN]]
    if not problems and not failures:
        return Finding(Verdict.PASSED, summary, "\n\n".join(details))
    titles = [*(title for title, _ in failures), *problems]
    details.append(fenced("\n".join(titles), 50_000))
    return Finding(Verdict.FAILED, f"{summary}; first: {titles[0][:200]}", "\n\n".join(details))


def run_suites(session: Session, suites: Sequence[Suite], plan: Plan, wrapper: Sequence[str]) -> dict[str, Tally]:
    variables = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", **plan.variables}

    def job(suite: Suite, before: Sequence[str], tests: str, flag: str) -> Job:
        command = [*before, str(session.program(suite.program)), f"--gtest_filter={tests}", flag]
        return Job(suite.program, command, variables, plan.patience)

    listings = session.run(*(job(suite, [], suite.filter, "--gtest_list_tests") for suite in suites))
    tallies = {
        listing.job.name: Tally(read_names(listing.output), faults=[listing] if listing.problem else [])
        for listing in listings
    }
    while session.seconds_left() > 0 and any(tally.waiting for tally in tallies.values()):
        shares: list[tuple[Suite, list[str]]] = []
        for suite in suites:
            tally = tallies[suite.program]
            shares += [(suite, tally.waiting[i :: suite.shards]) for i in range(min(suite.shards, len(tally.waiting)))]
            tally.waiting = []
        outcomes = session.run(*(job(suite, wrapper, ":".join(names), "--gtest_color=no") for suite, names in shares))
        for (suite, names), outcome in zip(shares, outcomes, strict=True):
            tallies[suite.program].add(names, outcome)
    return tallies


def unmatched_patterns(session: Session, plan: Plan) -> list[str]:
    """Those for cuda_tests, whose tests a rehearsal can list but not run."""
    jobs = [
        Job(pattern, [session.program(suite.program), f"--gtest_filter={pattern}", "--gtest_list_tests"])
        for suite in plan.on_gpu
        if suite.program == "cuda_tests" and session.program(suite.program).exists()
        for pattern in suite.filter.partition("-")[0].split(":")
    ]
    return [listing.job.name for listing in session.run(*jobs) if not read_names(listing.output)]


def run_plan(session: Session, plan: Plan, wrapper: Sequence[str] = ()) -> Finding:
    if not session.on_gpu and (unmatched := unmatched_patterns(session, plan)):
        return Finding(Verdict.FAILED, f"cuda_tests has no test that matches {', '.join(unmatched)}")
    wanted = plan.on_gpu if session.on_gpu else plan.on_cpu
    suites = [suite for suite in wanted if session.program(suite.program).exists()]
    lack = absent(", ".join(suite.program for suite in wanted if suite not in suites))
    if not suites:
        return lack
    finding = judge(run_suites(session, suites, plan, wrapper), session.on_gpu)
    return finding if len(suites) == len(wanted) else replace(finding, summary=f"{finding.summary}. {lack.summary}")


def decode_jpegs(session: Session) -> Finding:
    library = find_nvjpeg(session)
    if library.verdict is not Verdict.PASSED:
        return library
    finding = run_plan(session, JPEG)
    return replace(finding, summary=f"{library.summary}. {finding.summary}")


def sanitize(session: Session, plan: Plan, options: Sequence[str]) -> Finding:
    tool = find_tool("compute-sanitizer")
    if tool is None:
        return Finding(Verdict.SKIPPED, "compute-sanitizer is neither on PATH nor in CUDA_HOME")
    # The tool fails a program that makes no call to CUDA, so a rehearsal does without it.
    if not session.on_gpu:
        return run_plan(session, plan)
    [trial] = session.run(Job("compute-sanitizer", [tool, session.program("wick-device"), "/dev/null"], patience=30))
    if "Device not supported" in trial.output:
        return Finding(Verdict.SKIPPED, "compute-sanitizer does not support this device, or this sandbox")
    return run_plan(session, plan, [tool, "--error-exitcode", "99", *options])


def memcheck(session: Session) -> Finding:
    # Wick checks every status itself, and the libraries provoke some on purpose.
    return sanitize(session, MEMCHECK, ["--tool", "memcheck", "--report-api-errors", "no"])


def racecheck(session: Session) -> Finding:
    return sanitize(session, RACECHECK, ["--tool", "racecheck", "--kernel-name", "kns=wick"])
