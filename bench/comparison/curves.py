"""Both sides' training losses, as one small SVG file."""

import math
import statistics
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

from comparison.recipes import title_of
from comparison.runner import AS_WRITTEN, WICK, ProgramError, Runner, report

WIDTH, HEIGHT = 560, 300
LEFT, RIGHT, TOP, BOTTOM = 56, WIDTH - 20, 36, HEIGHT - 40
MOST_POINTS = 200
# The second is dashed, so that the first shows through where they agree.
STROKES = ('stroke="#0072b2" stroke-width="2"', 'stroke="#d55e00" stroke-width="1.5" stroke-dasharray="5 3"')


def thinned(losses: Sequence[float]) -> list[tuple[float, float]]:
    """Steps and losses. In a long run, each point is the mean of its neighbours."""
    width = math.ceil(len(losses) / MOST_POINTS)
    groups = ((first, losses[first : first + width]) for first in range(0, len(losses), width))
    return [(first + (len(group) + 1) / 2, statistics.fmean(group)) for first, group in groups]


def ticks(low: float, high: float, least_gap: float) -> list[float]:
    """A few round numbers that span the range."""
    rough = max((high - low) / 6, least_gap)
    power = 10 ** math.floor(math.log10(rough))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / gap)
    return [gap * i for i in range(first, max(first + 1, math.ceil(high / gap)) + 1)]


def draw(title: str, losses: Mapping[str, Sequence[float]]) -> str:
    curves = {name: thinned(values) for name, values in losses.items()}
    heights = [loss for curve in curves.values() for _, loss in curve]
    xs, ys = ticks(0, max(map(len, losses.values())), 1), ticks(min(heights), max(heights), 1e-4)

    def x(step: float) -> str:
        return f"{LEFT + (RIGHT - LEFT) * step / xs[-1]:.1f}"

    def y(loss: float) -> str:
        return f"{BOTTOM - (BOTTOM - TOP) * (loss - ys[0]) / (ys[-1] - ys[0]):.1f}"

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">{escape(title)}</text>',
        f'<text x="{(LEFT + RIGHT) // 2}" y="{HEIGHT - 6}" text-anchor="middle">step</text>',
    ]
    parts += [f'<text x="{x(tick)}" y="{BOTTOM + 17}" text-anchor="middle">{tick:g}</text>' for tick in xs]
    for tick in ys:
        parts.append(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{y(tick)}" dy="4" text-anchor="end">{tick:g}</text>')
    for (name, curve), stroke, key in zip(curves.items(), STROKES, (RIGHT - 160, RIGHT - 80), strict=True):
        points = " ".join(f"{x(step)},{y(loss)}" for step, loss in curve)
        parts.append(f'<polyline points="{points}" fill="none" {stroke}/>')
        parts.append(f'<path d="M{key} 16h22" {stroke}/><text x="{key + 28}" y="20">{escape(name)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def curves(runner: Runner) -> bool:
    """Trains both sides from the same weights for so many steps, and draws their losses."""
    steps, svg = runner.options.steps, runner.options.svg
    if not svg.parent.is_dir() or svg.is_dir():
        raise ProgramError(f"--svg: {svg} is not a file in a folder that exists")
    flags = runner.chosen("precision", "batch-size")
    start = runner.run(AS_WRITTEN, *flags, "--no-eval", "--steps", 0)
    # An epoch has at least one step.
    flags += ["--init", start.weights_file, "--steps", steps, "--epochs", steps]
    flags += [] if runner.options.eval else ["--no-eval"]
    sides = {"Wick": runner.run(WICK, *flags), "PyTorch": runner.run(AS_WRITTEN, *flags)}
    losses = {side: result.column("train", "loss") for side, result in sides.items()}

    tail = math.ceil(steps / 10)
    print(f"| {runner.name} | First loss | Mean of the last {tail} | Test accuracy |\n|---|---|---|---|")
    for side, result in sides.items():
        accuracy = "".join(f"{score:.2%}" for score in result.column("test", "accuracy")[-1:])
        first, last = losses[side][0], statistics.fmean(losses[side][-tail:])
        print(f"| {side} | {first:.4f} | {last:.4f} | {accuracy} |")
    svg.write_text(draw(f"{title_of(runner.name)}: training loss", losses))
    return report(all(len(side) == steps for side in losses.values()), f"{steps} steps of each side are in {svg}")
