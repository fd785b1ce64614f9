"""Plots for the pages, drawn with matplotlib."""

import io
import warnings
from typing import Any

from lobemr.tables.pages import Html, picture

# Okabe and Ito's palette.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")


def series_colour(series: int) -> str:
    return _COLOURS[series % len(_COLOURS)]


def new_figure(inches: float, columns: int, *, share_y: bool = True) -> tuple[Any, Any]:
    """Make a figure of that width, and return it with its row of axes."""
    from matplotlib.figure import Figure

    figure = Figure((inches, 3), layout="constrained")
    return figure, figure.subplots(1, columns, sharey=share_y, squeeze=False)[0]


def embed_figure(figure: Any, description: str) -> Html:
    return picture(render_figure(figure, "svg"), description, "image/svg+xml")


def render_figure(figure: Any, kind: str) -> bytes:
    """Draw a figure as "svg", or as "png" at a journal's 300 dots an inch."""
    import matplotlib

    file = io.BytesIO()
    # The browser draws the text, so it does not matter which glyphs matplotlib's font lacks.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "lobemr"}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        figure.savefig(file, format=kind, dpi=300, metadata={"Date": None})
    return file.getvalue()
