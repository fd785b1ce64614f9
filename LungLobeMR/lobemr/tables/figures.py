"""Plots for the pages, drawn with matplotlib."""

import io
import warnings
from typing import Any

from lobemr.tables.pages import Html, picture


def new_figure(inches: float, columns: int, *, share_y: bool = True) -> tuple[Any, Any]:
    """Make a figure of that width, and return it with its row of axes."""
    from matplotlib.figure import Figure

    figure = Figure((inches, 3), layout="constrained")
    return figure, figure.subplots(1, columns, sharey=share_y, squeeze=False)[0]


def embed_figure(figure: Any, description: str) -> Html:
    import matplotlib

    svg = io.BytesIO()
    # The browser draws the text, so it does not matter which glyphs matplotlib's font lacks.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "lobemr"}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return picture(svg.getvalue(), description, "image/svg+xml")
