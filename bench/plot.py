# SPDX-License-Identifier: BSD-2-Clause
"""Line plots of a figure against message size, as SVG."""

import math
from dataclasses import dataclass
from html import escape

from figures import scaled, size_text

# Told apart with any colour vision. The first, drawn thick, is smr's.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555")
PANEL_WIDTH, PANEL_HEIGHT = 400, 260
LEFT, GAP, TOP = 72, 44, 64
LEGEND_COLUMN, LEGEND_LINE = 280, 20

# Panel title, then series name, then size, gives the value.
Panels = dict[str, dict[str, dict[int, float]]]


@dataclass
class Axes:
    test: str
    largest_size: int
    ticks: list[float]

    def x(self, size: int) -> float:
        return PANEL_WIDTH * math.log2(size) / math.log2(max(self.largest_size, 2))

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        share = math.log(value / low) / math.log(high / low) if low else value / high
        return PANEL_HEIGHT * (1 - share)


def ticks_for(test: str, values: list[float]) -> list[float]:
    """Decades for times, and even steps from zero for bandwidth."""
    if test != "bandwidth":
        low = math.floor(math.log10(min(values)))
        high = max(math.ceil(math.log10(max(values))), low + 1)
        return [10.0**power for power in range(low, high + 1)]
    decade = 10.0 ** math.floor(math.log10(max(values) / 6))
    step = next(decade * n for n in (1, 2, 5, 10) if 6 * decade * n >= max(values))
    return [step * i for i in range(math.ceil(max(values) / step) + 1)]


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}"'
        f' fill="#222">{escape(words)}</text>'
    )


def line(points: list[tuple[float, float]], colour: str, width: float = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def series_line(points: list[tuple[float, float]], index: int) -> list[str]:
    colour = COLOURS[index % len(COLOURS)]
    dots = [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.2" fill="{colour}"/>' for x, y in points]
    return [line(points, colour, 1.5 if index else 2.5), *dots]


def grid(axes: Axes, labelled: bool) -> list[str]:
    parts = []
    for tick in axes.ticks:
        y = axes.y(tick)
        number, unit = scaled(axes.test, tick)
        parts.append(line([(0, y), (PANEL_WIDTH, y)], "#ddd"))
        if labelled:
            parts.append(text(-8, y + 4, f"{number:g} {unit}" if tick else "0", "end"))
    for power in range(0, axes.largest_size.bit_length(), 4):
        x = axes.x(1 << power)
        parts.append(line([(x, 0), (x, PANEL_HEIGHT)], "#ddd"))
        parts.append(text(x, PANEL_HEIGHT + 18, size_text(1 << power), "middle"))
    parts.append(text(PANEL_WIDTH / 2, PANEL_HEIGHT + 36, "message size", "middle"))
    return parts


def plot(title: str, test: str, names: list[str], panels: Panels) -> str:
    """Panels side by side on shared axes. There must be a point to draw."""
    curves = [curve for panel in panels.values() for curve in panel.values()]
    values = [value for curve in curves for value in curve.values()]
    axes = Axes(test, max(size for curve in curves for size in curve), ticks_for(test, values))
    width = LEFT + len(panels) * (PANEL_WIDTH + GAP)
    columns = (width - LEFT) // LEGEND_COLUMN
    legend_top = TOP + PANEL_HEIGHT + 62
    height = legend_top + math.ceil(len(names) / columns) * LEGEND_LINE

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" role="img">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        text(LEFT, 26, title, size=16),
    ]
    for number, (heading, panel) in enumerate(panels.items()):
        parts.append(f'<g transform="translate({LEFT + number * (PANEL_WIDTH + GAP)},{TOP})">')
        parts += [text(0, -10, heading, size=13), *grid(axes, number == 0)]
        for index, name in reversed(list(enumerate(names))):
            points = [(axes.x(s), axes.y(v)) for s, v in sorted(panel.get(name, {}).items())]
            if points:
                parts += series_line(points, index)
        parts.append("</g>")
    for index, name in enumerate(names):
        x = LEFT + index % columns * LEGEND_COLUMN
        y = legend_top + index // columns * LEGEND_LINE
        parts += [*series_line([(x, y - 4), (x + 24, y - 4)], index), text(x + 32, y, name)]
    return "\n".join([*parts, "</svg>\n"])
