"""The speed comparison as an SVG file: a bar for each median ratio, with a line for its range."""

import statistics
from collections.abc import Sequence

from comparison.curves import ticks
from comparison.recipes import title_of
from comparison.runner import WICK
from comparison.speed_table import Outcome

WIDTH, LEFT, RIGHT = 640, 110, 590
LINE = 18
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")


def draw(outcomes: Sequence[Outcome]) -> str:
    bars: dict[str, dict[str, list[float]]] = {}
    for outcome in outcomes:
        for side in (side for side in outcome.timings if side != WICK):
            bars.setdefault(outcome.recipe, {})[f"{outcome.precision}, against {side}"] = outcome.ratios(side)
    colours = dict(zip(next(iter(bars.values())), COLOURS, strict=False))
    xs = ticks(0, max(1, *(max(ratios) for group in bars.values() for ratios in group.values())), 0.5)
    top = 36 + LINE * len(colours)
    bottom = top + LINE * len(bars) * (len(colours) + 1)
    height = bottom + 26

    def x(ratio: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * ratio / xs[-1], 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">Images a second, Wick over PyTorch: median and range</text>',
    ]
    for number, (name, colour) in enumerate(colours.items()):
        y = 36 + LINE * number
        parts.append(f'<path d="M{LEFT} {y}h12" stroke="{colour}" stroke-width="12"/>')
        parts.append(f'<text x="{LEFT + 18}" y="{y + 4}">{name}</text>')
    for tick in sorted({*xs, 1}):
        parts.append(f'<path d="M{x(tick)} {top}V{bottom}" stroke="{"#666" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}</text>')
    y = top
    for recipe, group in bars.items():
        middle = y + LINE * (len(group) + 1) // 2
        parts.append(f'<text x="{LEFT - 8}" y="{middle + 4}" text-anchor="end">{title_of(recipe)}</text>')
        for name, ratios in group.items():
            y += LINE
            median = statistics.median(ratios)
            parts.append(f'<path d="M{LEFT} {y}H{x(median)}" stroke="{colours[name]}" stroke-width="14"/>')
            parts.append(f'<path d="M{x(min(ratios))} {y}H{x(max(ratios))}" stroke="black" stroke-width="1.5"/>')
            parts.append(f'<text x="{x(max(ratios))}" dx="5" y="{y + 4}">{median:.2f}</text>')
        y += LINE
    return "\n".join([*parts, "</svg>\n"])
