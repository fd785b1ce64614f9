"""Violin and Bland–Altman plots for the report."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lobemr.evaluation import describe
from lobemr.evaluation.metric_tables import Agreement
from lobemr.tables.figures import embed_figure, new_figure, series_colour
from lobemr.tables.pages import Html

_INK = "#1c2430"


def colour_of(series: int) -> tuple[int, ...]:
    """Return a series's red, green and blue, from 0 to 255."""
    return tuple(bytes.fromhex(series_colour(series)[1:]))


def plot_violins(title: str, samples: Mapping[str, Sequence[Sequence[float]]]) -> Html:
    """Plot a violin for each category and series. Infinite values are counted along the top."""
    count = max(map(len, samples.values()))
    figure, (axes,) = new_figure(min(11, 1.2 + len(samples) * max(1.1, 0.55 * count)), 1)
    for position, series in enumerate(samples.values()):
        for index, values in enumerate(series):
            x = position + 0.84 * ((index + 0.5) / count - 0.5)
            _draw_violin(axes, x, 0.76 / count, np.array(values), series_colour(index))
    names = [textwrap.fill(name, 14, max_lines=2, placeholder="…") for name in samples]
    axes.set_xticks(range(len(samples)), names, parse_math=False)
    axes.set(xlim=(-0.5, len(samples) - 0.5), ylabel=title)
    return embed_figure(figure, f"Violin plot of {title}")


def plot_bland_altman(agreements: Mapping[str, Agreement], methods: Sequence[str]) -> Html:
    """Plot each method's agreement, on one scale. Its place in `methods` gives its colour."""
    figure, row = new_figure(0.6 + 3 * len(agreements), len(agreements))
    row[0].set_ylabel("Prediction − reference (ml)")
    for axes, (method, found) in zip(row, agreements.items(), strict=True):
        limits = ", limits {:.1f} to {:.1f}".format(*found.limits) if found.limits else ""
        axes.set_title(f"{method}\nbias {found.bias:.1f}{limits}", size=10, parse_math=False)
        axes.set_xlabel("Mean volume (ml)")
        axes.scatter(
            found.means, found.differences, color=series_colour(methods.index(method)), alpha=0.75
        )
        axes.axhline(found.bias, color=_INK, linewidth=1)
        for limit in found.limits or ():
            axes.axhline(limit, color=_INK, linewidth=1, linestyle="--")
    return embed_figure(figure, "Bland–Altman plot of volumes")


def _draw_violin(axes: Any, x: float, width: float, values: np.ndarray, colour: str) -> None:
    finite = values[np.isfinite(values)]
    if infinite := len(values) - len(finite):
        above = axes.get_xaxis_transform()
        axes.text(x, 1.02, f"{infinite} × ∞", color=colour, ha="center", transform=above)
    if not len(finite):
        return
    if len(finite) > 2 and np.ptp(finite) > 1e-9:
        (body,) = axes.violinplot(finite, [x], widths=width, showextrema=False)["bodies"]
        body.set_color(colour)
    # Steps of the golden ratio spread the dots evenly, and alike in every run.
    spread = (np.arange(len(finite)) * 0.618 + 0.5) % 1 - 0.5
    axes.scatter(x + spread * width / 2, finite, 8, color=colour)
    quartiles = [min(describe.quartile(values, which) or 0, finite.max()) for which in (1, 3)]
    axes.plot([x, x], quartiles, color=_INK, linewidth=3)
    axes.plot(x, np.median(values), "o", color=_INK, markerfacecolor="white", markersize=5)
