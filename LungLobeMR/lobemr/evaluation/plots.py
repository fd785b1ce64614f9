"""Violin and Bland–Altman plots as SVG. Slicer has no matplotlib, and a report must not need it."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import stats

from lobemr.anatomy.structures import LOBES, LUNGS
from lobemr.evaluation import describe
from lobemr.evaluation.metric_tables import Agreement
from lobemr.evaluation.svg import Figure
from lobemr.tables.pages import Html

_COLOURS = [each.colour for each in (LUNGS[1], LOBES[0], LOBES[4], LOBES[1], LOBES[2], LUNGS[0])]


def colour_of(series: int) -> tuple[int, int, int]:
    return _COLOURS[series % len(_COLOURS)]


def violins(title: str, samples: Mapping[str, Sequence[Sequence[float]]]) -> Html:
    """For each category, a violin for each series. Infinite values are counted along the top."""
    everything = np.concatenate([values for series in samples.values() for values in series])
    count = max(map(len, samples.values()))
    width = min(1040, 120 + len(samples) * max(110, 55 * count))
    figure = Figure(title, width, 280, (0, len(samples)), everything[np.isfinite(everything)])
    figure.y_axis(title)
    for position, (category, series) in enumerate(samples.items()):
        figure.category(position + 0.5, category)
        for index, values in enumerate(series):
            x = position + 0.08 + 0.84 * (index + 0.5) / count
            _violin(figure, x, 0.38 / count, np.array(values), f"rgb{colour_of(index)}")
    return figure.html()


def bland_altman(
    title: str, agreement: Agreement, series: int, beside: Iterable[Agreement]
) -> Html:
    """On the same scale as the plots `beside` it."""
    heights = [0, *(y for each in beside for y in (*each.differences, *(each.limits or ())))]
    figure = Figure(title, 348, 280, agreement.means, heights)
    figure.x_axis("Mean volume (ml)")
    figure.y_axis("Prediction − reference (ml)")
    limits = ", limits {:.1f} to {:.1f}".format(*agreement.limits) if agreement.limits else ""
    figure.heading(title, f"bias {agreement.bias:.1f}{limits}")
    figure.level(agreement.bias)
    for limit in agreement.limits or ():
        figure.level(limit, dashes="5 4")
    for x, y in zip(agreement.means, agreement.differences, strict=True):
        figure.dot(x, y, 3.5, fill=f"rgb{colour_of(series)}", fill_opacity=0.75)
    return figure.html()


def _violin(figure: Figure, x: float, reach: float, values: np.ndarray, colour: str) -> None:
    finite = values[np.isfinite(values)]
    if len(finite) < len(values):
        figure.note_above(x, f"{len(values) - len(finite)} × ∞", colour)
    if not len(finite):
        return
    if len(finite) > 2 and np.ptp(finite) > 1e-9:
        heights = np.linspace(finite.min(), finite.max(), 48)
        density = stats.gaussian_kde(finite)(heights)
        widths = reach * density / density.max()
        xs, ys = [*(x + widths), *(x - widths[::-1])], [*heights, *heights[::-1]]
        figure.shape("polygon", xs, ys, fill=colour, fill_opacity=0.3, stroke=colour)
    # Steps of the golden ratio spread the dots evenly, and alike in every run.
    for index, value in enumerate(finite):
        figure.dot(x + reach * ((index * 0.618 + 0.5) % 1 - 0.5), value, 2, fill=colour)
    quartiles = [min(describe.quartile(values, which) or 0, finite.max()) for which in (1, 3)]
    figure.shape("polyline", [x, x], quartiles, stroke="#1c2430", stroke_width=4)
    if math.isfinite(median := float(np.median(values))):
        figure.dot(x, median, 3, fill="white", stroke="#1c2430")
