"""The speed comparison as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from comparison.recipes import MODELS, THE_FIVE, title_of
from comparison.runner import AS_WRITTEN, TUNED, WICK
from comparison.timing import Timing, spread


@dataclass(frozen=True)
class Targets:
    """Each is for the geometric mean over the names, and for the worst of them."""

    title: str
    names: Sequence[str]
    speed: dict[tuple[str, str], tuple[float, float]]
    memory: tuple[float, float]


TARGETS = (
    Targets(
        "Five recipes",
        THE_FIVE,
        {("fp32", AS_WRITTEN): (4, 2.2), ("fp32", TUNED): (2.8, 1.7), ("bf16", TUNED): (2, 1.3)},
        (0.33, 0.55),
    ),
    Targets("Eight models", MODELS, {("fp32", TUNED): (1.7, 1.1), ("bf16", TUNED): (1.5, 1.0)}, (0.55, 0.8)),
)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Of one recipe in one precision."""

    recipe: str
    precision: str
    # By side, and then by turn.
    timings: dict[str, list[Timing]]
    flop_for_an_image: float
    # The highest of the turns, or 0 if it was not measured.
    peak_flops: float
    tunings: list[str]
    # The images a second of each variant that was tried, and 0 for one that failed.
    trial: dict[str, float]

    def rates(self, side: str) -> list[float]:
        return [timing.images_per_second for timing in self.timings[side]]

    def ratios(self, side: str) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.rates(WICK), self.rates(side), strict=True)]

    def peak_bytes(self, side: str) -> int:
        return max(timing.peak_bytes or 0 for timing in self.timings[side])

    def memory_ratio(self) -> float:
        return self.peak_bytes(WICK) / self.peak_bytes(AS_WRITTEN)

    def first_step(self, side: str) -> float:
        return statistics.median(timing.seconds_to_first_step or 0 for timing in self.timings[side])


def table(rows: Sequence[dict[str, str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    return line(rows[0]) + "|---" * len(rows[0]) + "|\n" + "".join(line(row.values()) for row in rows)


def speed_row(outcome: Outcome) -> dict[str, str]:
    rate = statistics.median(outcome.rates(WICK))
    row = {"Recipe": f"`{title_of(outcome.recipe)}`", "Batch": str(outcome.timings[WICK][0].batch_size)}
    row["Wick, images/s"] = f"{rate:,.1f}"
    for side in (side for side in outcome.timings if side != WICK):
        row[side] = f"{statistics.median(outcome.rates(side)):,.1f}"
        row[f"Ratio to {side.removeprefix('PyTorch ')}"] = spread(outcome.ratios(side), ".2f")
    flops, peak = rate * outcome.flop_for_an_image, outcome.peak_flops
    row["Wick, GFLOP/s"] = f"{flops / 1e9:,.0f}"
    row["Share of the peak"] = f"{flops / peak:.0%} of {peak / 1e9:,.0f}" if peak else "not measured"
    return row


def cost_row(outcome: Outcome) -> dict[str, str]:
    return {
        "Recipe": f"`{title_of(outcome.recipe)}`",
        "Seconds to the first step, Wick": f"{outcome.first_step(WICK):.1f}",
        "Seconds, as written": f"{outcome.first_step(AS_WRITTEN):.1f}",
        "Peak host memory, MB, Wick": f"{outcome.peak_bytes(WICK) / 1e6:,.0f}",
        "MB, as written": f"{outcome.peak_bytes(AS_WRITTEN) / 1e6:,.0f}",
        "Memory ratio": f"{outcome.memory_ratio():.0%}",
    }


def tuning_row(outcome: Outcome) -> dict[str, str]:
    tried = "; ".join(f"{name}: {rate:,.1f}" if rate else f"{name}: failed" for name, rate in outcome.trial.items())
    return {
        "Recipe": f"`{title_of(outcome.recipe)}`, {outcome.precision}",
        "PyTorch tuned is": ",".join(outcome.tunings),
        "Images/s in the trial": tried or "no trial",
    }


def target_row(measure: str, values: dict[str, float], targets: Sequence[float], is_cost: bool) -> dict[str, str]:
    form = ".0%" if is_cost else ".2f"

    def judged(value: float, target: float) -> str:
        return f"{target:{form}}, {'met' if (value <= target if is_cost else value >= target) else 'missed'}"

    mean = statistics.geometric_mean(values.values())
    worst = (max if is_cost else min)(values, key=values.__getitem__)
    return {
        "Measure": measure,
        "Geometric mean": f"{mean:{form}}",
        "Target for the mean": judged(mean, targets[0]),
        "Worst": f"{values[worst]:{form}} (`{title_of(worst)}`)",
        "Target for the worst": judged(values[worst], targets[1]),
    }


def target_rows(outcomes: Sequence[Outcome], targets: Targets) -> list[dict[str, str]]:
    """The targets are for all their names together, so a part that lacks one has no row."""

    def whole(precision: str) -> list[Outcome]:
        found = [each for each in outcomes if each.precision == precision and each.recipe in targets.names]
        return found if len(found) == len(targets.names) else []

    rows = []
    for (precision, side), least in targets.speed.items():
        if ratios := {each.recipe: statistics.median(each.ratios(side)) for each in whole(precision)}:
            rows.append(target_row(f"{targets.title}, {precision}, against {side}", ratios, least, is_cost=False))
    if ratios := {each.recipe: each.memory_ratio() for each in whole("fp32")}:
        measure = f"{targets.title}, peak memory, against {AS_WRITTEN}"
        rows.append(target_row(measure, ratios, targets.memory, is_cost=True))
    return rows


def write(outcomes: Sequence[Outcome], with_targets: bool) -> str:
    sections = []
    for precision in dict.fromkeys(outcome.precision for outcome in outcomes):
        part = [outcome for outcome in outcomes if outcome.precision == precision]
        sections += [f"### {precision}\n", table([speed_row(outcome) for outcome in part])]
        if AS_WRITTEN in part[0].timings:
            sections.append(table([cost_row(outcome) for outcome in part]))
    if with_targets and (rows := [row for targets in TARGETS for row in target_rows(outcomes, targets)]):
        sections += ["### Targets\n", table(rows)]
    sections += ["### Settings\n", table([tuning_row(outcome) for outcome in outcomes])]
    turns = min(len(outcome.timings[WICK]) for outcome in outcomes)
    kernels = [outcomes[0].timings[side][0].first_line.partition("), ")[0] + ")" for side in (WICK, TUNED)]
    sections.append(f"Medians of {turns} turns, and the ratios' ranges. Wick: {kernels[0]}. The twins: {kernels[1]}.\n")
    return "\n".join(sections)
