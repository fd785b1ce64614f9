"""A pair of axes to draw on, in data coordinates."""

import math
import textwrap

import numpy as np

from lobemr.evaluation.describe import Values
from lobemr.tables.pages import Html, element

_LEFT, _TOP, _BOTTOM = 62, 36, 42
_INK, _RULE = "#1c2430", "#dfe4ea"


class Figure:
    """The axes are scaled to hold `xs` and `ys`."""

    def __init__(self, title: str, width: int, height: int, xs: Values, ys: Values) -> None:
        self._title, self._width, self._height = title, width, height
        self._right, self._bottom = width - 16, height - _BOTTOM
        self._xs, self._ys = _padded(xs), _padded(ys)
        self._parts: list[Html] = []

    def html(self) -> Html:
        return _element(
            "svg",
            *self._parts,
            width=self._width,
            viewBox=f"0 0 {self._width} {self._height}",
            role="img",
            aria_label=self._title,
            style=f"max-width: 100%; font-size: 12px; fill: {_INK}",
        )

    def x_axis(self, title: str) -> None:
        for tick in _ticks(*self._xs, most=5):
            self.shape("polyline", [tick, tick], self._ys, stroke=_RULE)
            self.category(tick, f"{tick:g}")
        self._text((_LEFT + self._right) / 2, self._height - 8, title)

    def y_axis(self, title: str) -> None:
        for tick in _ticks(*self._ys, most=7):
            self.shape("polyline", self._xs, [tick, tick], stroke=_RULE)
            self._text(_LEFT - 6, self._y(tick) + 4, f"{tick:g}", "end")
        self._text(-(_TOP + self._bottom) / 2, 13, title, transform="rotate(-90)")

    def heading(self, title: str, detail: str) -> None:
        self._text(_LEFT, 14, title, "start", font_weight="bold")
        self._text(_LEFT, 29, detail, "start")

    def category(self, x: float, text: str) -> None:
        for row, line in enumerate(textwrap.wrap(text, 18, max_lines=2, placeholder="…")):
            self._text(self._x(x), self._bottom + 16 + 14 * row, line)

    def note_above(self, x: float, text: str, colour: str) -> None:
        self._text(self._x(x), _TOP - 8, text, fill=colour, font_weight="bold")

    def level(self, y: float, dashes: str = "none") -> None:
        self.shape("polyline", self._xs, [y, y], stroke=_INK, stroke_dasharray=dashes)

    def shape(self, tag: str, xs: Values, ys: Values, **style: str | float) -> None:
        points = (f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in zip(xs, ys, strict=True))
        self._parts.append(_element(tag, points=" ".join(points), **style))

    def dot(self, x: float, y: float, radius: float, **style: str | float) -> None:
        self._parts.append(_element("circle", cx=self._x(x), cy=self._y(y), r=radius, **style))

    def _text(
        self, x: float, y: float, text: str, anchor: str = "middle", **style: str | float
    ) -> None:
        self._parts.append(_element("text", text, x=x, y=y, text_anchor=anchor, **style))

    def _x(self, x: float) -> float:
        return round(float(np.interp(x, self._xs, (_LEFT, self._right))), 1)

    def _y(self, y: float) -> float:
        return round(float(np.interp(y, self._ys, (self._bottom, _TOP))), 1)


def _element(tag: str, *content: str, **attributes: str | float) -> Html:
    named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    return element(tag, *content, **named)


def _padded(values: Values) -> tuple[float, float]:
    low, high = (float(min(values)), float(max(values))) if len(values) else (0, 1)
    margin = 0.05 * (high - low if high - low > 1e-9 else max(abs(high), 1))
    return low - margin, high + margin


def _ticks(low: float, high: float, most: int) -> list[float]:
    power = 10 ** math.floor(math.log10((high - low) / most))
    step = next(power * each for each in (1, 2, 5, 10) if (high - low) / (power * each) <= most)
    return [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
