"""One look for every figure, on screen and on paper.

The colours are Okabe and Ito's, which stay apart under colour blindness. Each series also has a dash and a marker of
its own, so that a figure survives a black-and-white print.
"""

import io
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from stoplab.common.errors import StoplabError
from stoplab.common.files import replacing

BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
INK, GREY = "#1c2430", "#6b7685"
QUIET, INTRUSION = BLUE, VERMILION
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK, GREY)
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)), (0, (3, 3)))
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

FORMATS = ("svg", "pdf", "png")

_LOOK: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS, linestyle=DASHES),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ee",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}
# Publishers refuse Type 3 fonts. The salt and the missing dates make the same figure the same bytes.
_OUTPUT: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "stoplab"}
_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def figure(
    rows: int = 1, columns: int = 1, *, width: float = 8.0, height: float | None = None, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them, without pyplot's global state. Sizes are inches."""
    with matplotlib.rc_context(_LOOK):
        made = Figure(figsize=(width, height or 0.6 + 2.4 * rows), layout="constrained")
        return made, made.subplots(rows, columns, **subplots)


def series(index: int, marker: bool = False) -> dict[str, Any]:
    """The keywords of `Axes.plot` for the series with this index."""
    index %= len(COLOURS)
    look = {"color": COLOURS[index], "linestyle": DASHES[index]}
    return look | {"marker": MARKERS[index], "markersize": 4} if marker else look


def legend(axes: Axes, columns: int = 4) -> None:
    """Put the legend above the axes, where it hides no data."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize=9, borderaxespad=0.2)


def render(drawn: Figure, form: str) -> bytes:
    """The figure as the content of a file of one of `FORMATS`."""
    for text in drawn.findobj(Text):
        # A user's name with dollar signs in it is not a formula. The ticks of a logarithmic axis are.
        if "$" in text.get_text() and not text.get_text().startswith(r"$\mathdefault"):
            text.set_parse_math(False)
    content = io.BytesIO()
    with matplotlib.rc_context(_LOOK | _OUTPUT):
        drawn.savefig(content, format=form, dpi=200, metadata=_UNDATED[form])
    return content.getvalue()


def check_format(form: str) -> str:
    if form not in FORMATS:
        raise StoplabError(f"A figure cannot be saved as '{form}'. Choose from: {', '.join(FORMATS)}.")
    return form


def figure_format(path: str | Path) -> str:
    """The format that the path's suffix names."""
    return check_format(Path(path).suffix.lower().removeprefix("."))


def save_figure(drawn: Figure, path: str | Path) -> None:
    content = render(drawn, figure_format(path))
    with replacing(path) as scratch:
        scratch.write_bytes(content)
