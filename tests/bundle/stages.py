"""Every stage with its limit, and the groups of them that fit one visit to a GPU host."""

from collections.abc import Sequence
from functools import partial

import benchmarks
import comparisons
import host
import suites
from session import Stage

# With a start and a copy at either end, that fits a command of ten minutes.
BUDGET = 530

# The seconds for a model's speed, for its profile, and for its speed against torch.compile.
MODELS = {
    "mnist": (45, 30, 80),
    "cifar": (60, 40, 130),
    "resnet50": (110, 80, 240),
    "pbt": (55, 40, 130),
    "pets": (55, 40, 100),
    "finetune": (120, 80, 260),
}
# The seconds for a model on the host's CPU, at each number of cores.
CPU_MODELS = {"mnist": 70, "cifar": 130, "resnet50": 170, "mobilenet_v3_large": 85}


def model_stage(name: str, seconds: int, check: str, recipe: str, compiles: bool = False) -> Stage:
    run = partial(comparisons.measure, check=check, recipe=recipe, compiles=compiles)
    return Stage(name, seconds, run, needs_data=True)


def model_stages(prefix: str, column: int, check: str, compiles: bool = False) -> list[Stage]:
    return [model_stage(prefix + model, limits[column], check, model, compiles) for model, limits in MODELS.items()]


PROBE = Stage("probe", 25, host.probe, is_elastic=False, is_vital=True)
DATA = Stage("data", 45, comparisons.lay_out_data)
STAGES = [
    PROBE,
    Stage("smoke", 30, partial(suites.run_plan, plan=suites.SMOKE), is_elastic=False),
    Stage("host", 25, host.describe_host),
    Stage("libraries", 15, host.check_libraries),
    Stage("device", 10, host.describe_device),
    Stage("suites", 100, partial(suites.run_plan, plan=suites.SUITES)),
    Stage("graphs", 30, partial(suites.run_plan, plan=suites.GRAPHS)),
    Stage("nvjpeg", 25, suites.decode_jpegs),
    Stage("models", 60, partial(suites.run_plan, plan=suites.MODELS)),
    Stage("parity", 130, comparisons.check_parity),
    Stage("collectives", 80, partial(suites.run_plan, plan=suites.COLLECTIVES)),
    Stage("data-parallel", 80, partial(suites.run_plan, plan=suites.DATA_PARALLEL)),
    Stage("memcheck", 120, suites.memcheck),
    Stage("racecheck", 80, suites.racecheck),
    DATA,
    *model_stages("", 0, "survey"),
    *model_stages("profile-", 1, "profile"),
    *model_stages("compile-", 2, "survey", compiles=True),
    *(model_stage(f"cpu-{model}", seconds, "cores", model) for model, seconds in CPU_MODELS.items()),
    model_stage("speedrun", 100, "race", "speedrun"),
    model_stage("profile-speedrun", 60, "profile", "speedrun"),
    model_stage("compile-speedrun", 200, "survey", "speedrun", compiles=True),
    Stage("bandwidth", 60, partial(benchmarks.benchmark, products=False)),
    Stage("capture", 60, benchmarks.time_captures),
    Stage("decoding", 25, benchmarks.time_decoders),
    Stage("convolutions", 180, partial(benchmarks.benchmark, products=True)),
]

QUICK_TESTS = ["smoke", "host", "libraries", "device", "suites", "graphs", "nvjpeg"]
GROUPS = {
    "first": ["smoke"],
    "default": [*QUICK_TESTS, "mnist", "cifar", "resnet50"],
    "tests": [*QUICK_TESTS, "models", "parity"],
    "ranks": ["collectives", "data-parallel"],
    "sanitizers": ["memcheck", "racecheck"],
    "speed": list(MODELS),
    "profile": [*(f"profile-{model}" for model in MODELS), "bandwidth", "capture", "decoding"],
    "compile": ["compile-mnist", "compile-cifar", "compile-resnet50"],
    "cpu": [f"cpu-{model}" for model in CPU_MODELS],
    "race": ["speedrun", "profile-speedrun", "compile-speedrun"],
}
# What --cpu takes by default. Those left out differ from one of these only in their model.
REHEARSAL = [
    stage.name
    for stage in STAGES
    if not stage.name.startswith(("profile-", "compile-", "cpu-")) or stage.name.endswith("-mnist")
]


class ChoiceError(Exception):
    pass


def choose(words: Sequence[str]) -> list[Stage]:
    """The stages and groups that are named, with what they need, in the order of STAGES."""
    names = {name for word in words for name in GROUPS.get(word, [word])}
    if unknown := sorted(names - {stage.name for stage in STAGES}):
        raise ChoiceError(f"there is no stage or group {unknown[0]!r}; --help lists them")
    needs_data = any(stage.needs_data for stage in STAGES if stage.name in names)
    return [stage for stage in STAGES if stage.name in names or stage is PROBE or (stage is DATA and needs_data)]


def total(stages: Sequence[Stage]) -> float:
    return sum(stage.seconds for stage in stages)


def check_fit(stages: Sequence[Stage], seconds: float) -> None:
    if not total(stages) <= seconds:
        limits = ", ".join(f"{stage.name} {stage.seconds}" for stage in stages)
        raise ChoiceError(f"the stages need --seconds {total(stages)}, but have {seconds:g}; take fewer of {limits}")


def describe() -> str:
    groups = [f"  {name} ({total(choose([name]))}): {', '.join(names)}" for name, names in GROUPS.items()]
    limits = [f"  {stage.name} ({stage.seconds})" for stage in STAGES]
    return "\n".join(["groups, with their seconds:", *groups, "", "stages:", *limits])
