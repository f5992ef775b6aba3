"""What all plots share: colours, axes, legends, and text that is never read as markup."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from detval.charts.chart import NOTHING_TO_FIND
from detval.charts.names import short_names
from detval.display.table import printable

# Okabe and Ito's colours, which stay apart under colour blindness. Each line also has dashes of its own.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
BLUE, RED = COLOURS[:2]
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (2.5, 1, 1, 1, 1, 1))
GREY = "#8a929c"

WIDTH, HEIGHT = 5.6, 4.3  # inches
SMALL = 9  # points
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def start(ax: Axes | None, title: str, x_label: str, y_label: str = "", height: float = HEIGHT) -> Axes:
    """The given Axes or new ones, titled and gridded."""
    if ax is None:
        ax = Figure(figsize=(WIDTH, height), layout="constrained").add_subplot()
    ax.set_title(printable(title), loc="left", fontsize=11, fontweight="bold", **AS_TEXT)
    ax.set_xlabel(printable(x_label), **AS_TEXT)
    ax.set_ylabel(y_label, **AS_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize=SMALL)
    ax.grid(color=GREY, alpha=0.22, linewidth=0.7)
    ax.set_axisbelow(True)
    return ax


def start_rows(ax: Axes | None, title: str, x_label: str, names: Sequence[str], pitch: float = 0.2) -> Axes:
    """Axes with a named row at y = 0, 1, ... from the top down. New ones give each row `pitch` inches."""
    ax = start(ax, title, x_label, height=1.0 + max(pitch * len(names), 0.7))
    ax.set_yticks(range(len(names)), short_names(names), **AS_TEXT)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    return ax


def ink(ax: Axes) -> Any:
    """The colour of text, which suits the background of whatever style the Axes were made in."""
    return ax.xaxis.label.get_color()


def line_style(position: int) -> dict[str, Any]:
    turn, colour = divmod(position, len(COLOURS))
    return {"color": COLOURS[colour], "dashes": _DASHES[(colour + turn) % len(_DASHES)], "linewidth": 1.5}


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> Axes:
    """Below the Axes, where it hides no line."""
    if not entries:
        return say(ax)
    below = ax.transAxes + ScaledTranslation(0, -0.48, ax.figure.dpi_scale_trans)
    # Before 3.10, matplotlib drops labels that start with an underscore, so the texts are set afterwards.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["x"] * len(entries),
        loc="upper center",
        bbox_to_anchor=(0.47, 0),
        bbox_transform=below,
        ncols=2 if max(len(label) for _, label in entries) <= 30 else 1,
        frameon=False,
        fontsize=SMALL,
        borderaxespad=0,
        columnspacing=1.2,
        handlelength=2.2,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **AS_TEXT)
    return ax


def say(ax: Axes, message: str = NOTHING_TO_FIND) -> Axes:
    """In place of data."""
    ax.grid(False)
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=ink(ax))
    return ax
