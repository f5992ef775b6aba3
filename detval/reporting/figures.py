"""Plots as inline SVG whose colours follow the page's light or dark theme."""

import re
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes

from detval.plot import style
from detval.plot.saving import picture
from detval.reporting.page import Figure

_INK = "#1b2430"
_THEMED = {_INK: "var(--ink)", style.BLUE: "var(--blue)", style.RED: "var(--red)", style.SKY: "var(--sky)"}
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), _INK),
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), "none"),
}


def figure(plot: Callable[..., Axes] | None, caption: str, **options: Any) -> Figure | None:
    """The user's matplotlib settings are set aside, so that a report looks the same wherever it is made."""
    if plot is None:
        return None
    with matplotlib.style.context(["default", _STYLE]):
        ax = plot(**options)
        svg = picture(ax, "svg").decode()
    # Matplotlib's style table and comments would apply to the whole page, or repeat users' text.
    svg = re.sub(r"<style.*?</style>|<!--.*?-->", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r">\s*\n\s*<", "><", re.sub(r"<[^>]*>", _restyled, svg))
    return Figure(svg, caption, is_half=ax.figure.bbox.width / ax.figure.dpi < 1.1 * style.WIDTH)


def _restyled(tag: re.Match[str]) -> str:
    """Users' text lies between tags, with its angle brackets escaped, and so is not touched."""
    text = re.sub(r"#[0-9a-f]{6}\b(?=[;\"])", lambda colour: _THEMED.get(colour[0], colour[0]), tag[0])
    text = re.sub(r"font-family: [^;\"]*;?| id=\"\w+(\.\w+)?_\d+\"| xmlns(:\w+)?=\"[^\"]*\"", "", text)
    text = re.sub(r"(font: [^;\"']*)'[^;\"]*", r"\1sans-serif", text)
    return re.sub(r"\s+", " ", re.sub(r"(\d\.\d\d)\d+(?=[ \")])", r"\1", text))
