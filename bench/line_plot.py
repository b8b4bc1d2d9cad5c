"""A small line chart as SVG, with a logarithmic x axis."""

import math
from collections.abc import Mapping
from html import escape

WIDTH, HEIGHT = 560, 300
LEFT, RIGHT, TOP, BOTTOM = 60, 455, 40, 255
COLOURS = ("#666666", "#d55e00", "#0072b2", "#009e73")


def line_plot(title: str, x_label: str, series: Mapping[str, Mapping[int, float]]) -> str:
    """Each series maps positive x values to y values. The y axis starts at zero."""
    xs = sorted({x for points in series.values() for x in points})
    highest = max(y for points in series.values() for y in points.values())
    step = _round_up(highest / 5)
    steps = math.ceil(highest / step)

    def across(x: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log(x / xs[0]) / math.log(xs[-1] / xs[0]), 1)

    def down(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y / (steps * step), 1)

    parts = [_text(LEFT, 22, title, "start"), _text((LEFT + RIGHT) / 2, HEIGHT - 8, x_label)]
    parts += [_text(across(x), BOTTOM + 18, f"{x:,}") for x in xs]
    for y in (step * n for n in range(steps + 1)):
        parts.append(f'<path d="M{LEFT} {down(y)}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, down(y) + 4, f"{y:,g}", "end"))
    for index, (name, points) in enumerate(series.items()):
        colour, legend = COLOURS[index % len(COLOURS)], TOP + 20 * index
        dots = [(across(x), down(y)) for x, y in sorted(points.items())]
        path = " ".join(f"{x},{y}" for x, y in dots)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        dots.append((RIGHT + 24, legend))
        parts += [f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in dots]
        parts.append(_text(RIGHT + 34, legend + 4, name, "start"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= value)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
