"""A trial's figures, at the width of a journal's page."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from lobemr.storage.json_format import Record
from lobemr.study.trial_data import LUNG, REGIONS, Trial, When, time_of
from lobemr.tables.figures import series_colour

_MARKERS = "os^Dv"


def plot_by_lobe(trial: Trial, measure: str, rows: Sequence[Record], title: str) -> Any:
    """Plot each group's mean and interval, from `rows`, over its subjects, by lobe and visit."""
    times = [when for when in trial.times if any(time_of(row) == when for row in rows)]
    regions = trial.regions(measure)
    # The whole lung's volume would flatten those of its lobes.
    regions = regions[:-1] if measure.endswith("_ml") and len(regions) > 1 else regions
    figure, (axes,) = _new_figure(trial, 1)
    step = 0.8 / len(times)
    places = {
        (region, when): lobe - 0.4 + step * (turn + 0.5)
        for lobe, region in enumerate(regions)
        for turn, when in enumerate(times)
    }
    samples = {key: trial.sample(measure, *key) for key in places}
    width = 0.8 * step / len(trial.groups)
    for index, group in enumerate(trial.groups):
        shift, style = width * (index + 0.5) - 0.4 * step, _style(index)
        own = [r for r in rows if r["group"] == group and r["lobe"] in regions]
        dots = [
            (places[key] + shift + ((n * 0.618 + 0.5) % 1 - 0.5) * width * 0.6, value)
            for key, sample in samples.items()
            for n, value in enumerate(trial.within(sample, group).values())
        ]
        axes.plot(*zip(*dots, strict=True), ls="", ms=2.5, mew=0, alpha=0.45, **style)
        x = np.array([places[row["lobe"], time_of(row)] + shift for row in own])
        means, low, high = (
            np.array([row[key] for row in own], float) for key in ("estimate", "ci_low", "ci_high")
        )
        axes.vlines(x, low, high, color=style["color"], linewidth=1.2)
        # A gap after each lobe joins only the visits of one lobe.
        order = np.argsort(x)
        gaps = np.flatnonzero(np.diff(np.rint(x[order]))) + 1
        line = (np.insert(each[order], gaps, np.nan) for each in (x, means))
        axes.plot(*line, lw=1, ms=4.5, mec="black", mew=0.5, **style)
    # The intervals of two or three subjects would squeeze the data into a line.
    values = [value for sample in samples.values() for value in sample.values()]
    if values and (span := float(np.ptp(values))):
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, min(values) - span / 2), min(top, max(values) + span / 2))
    if times[0].since:
        axes.axhline(0, color="grey", linewidth=0.6, zorder=0)
    axes.set_xticks(range(len(regions)), [REGIONS[region] for region in regions])
    axes.set_xticks(np.arange(len(regions) - 1) + 0.5, minor=True)
    axes.tick_params(axis="x", which="both", length=0)
    axes.grid(axis="x", which="minor", color="#dfe4ea")
    axes.set_xlim(-0.5, len(regions) - 0.5)
    visits = ", ".join(when.visit for when in times)
    since = f"From visit {times[0].since} to" if times[0].since else "Visit"
    order_note = " (from left to right in each region)" * (len(times) > 1)
    _label(axes, f"{since} {visits}{order_note}", title, 110)
    return figure


def plot_correlations(trial: Trial, rows: Sequence[Record]) -> Any:
    """Plot the whole lung's measure against the list's number, for each row of a correlation."""
    figure, panels = _new_figure(trial, len(rows))
    for axes, row in zip(panels, rows, strict=True):
        when, column, measure = time_of(row), row["versus"], row["measure"]
        listed, sample = (trial.sample(measure, LUNG, when, each) for each in (column, ""))
        for index, group in enumerate(trial.groups):
            own = trial.within(listed, group)
            axes.plot([*own.values()], [sample[each] for each in own], ls="", ms=4, **_style(index))
        title = trial.titles[measure]
        what = "Change in " * bool(when.since)
        numbers = f"Spearman {row['estimate']:.2f}, n = {row['n']}"
        _label(
            axes,
            f"{what}{column}\n{name_time(when)}: {numbers}",
            title_change(title) if when.since else title,
            50,
        )
    return figure


def title_change(title: str) -> str:
    """Turn "VDP (%)" into "Change in VDP (points)"."""
    words = title if title[:2].isupper() else title[0].lower() + title[1:]
    return f"Change in {words}".replace("(%)", "(points)")


def name_time(when: When) -> str:
    return f"{when.since} to {when.visit}" if when.since else when.visit


def _style(index: int) -> dict[str, str]:
    return {"color": series_colour(index), "marker": _MARKERS[index % len(_MARKERS)]}


def _label(axes: Any, x: str, y: str, width: int) -> None:
    lines = (textwrap.shorten(line, width, placeholder="…") for line in x.split("\n"))
    axes.set_xlabel("\n".join(lines), size=8, parse_math=False)
    axes.set_ylabel(textwrap.fill(y, 42, max_lines=2, placeholder="…"), size=9, parse_math=False)


def _new_figure(trial: Trial, columns: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    # Fixed margins halve the time that drawing takes.
    figure = Figure((7, 3.2))
    margins = {"left": 0.11, "right": 0.99, "bottom": 0.19, "top": 0.9, "wspace": 0.3}
    panels = figure.subplots(1, columns, squeeze=False, gridspec_kw=margins)[0]
    for axes in panels:
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    if len(trial.groups) > 1:
        marks = [Line2D([], [], ls="", **_style(n)) for n in range(len(trial.groups))]  # type: ignore[arg-type]
        legend = figure.legend(marks, trial.groups, loc="upper center", ncols=6, frameon=False)
        for text in legend.get_texts():
            text.set(parse_math=False, size=8)
    return figure, panels
