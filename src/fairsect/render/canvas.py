"""What the Matplotlib charts share: sizes, colours, axes, legends, labels and the SVG export.

A chart is 352 points wide, and puts each row's name above the row, so that it fits a phone. A
figure that fairsect makes is resized to fit its content. Axes that the caller supplies keep their
size and position.

Users' names can be of any length, so the last part of this module shortens and wraps them. The
widths there are in ems, which are multiples of the font size. Shortening loses nothing, because the
table beside a chart has the names in full.
"""

import io
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from html import escape
from itertools import accumulate, takewhile
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.ticker import FuncFormatter
from rich.cells import cell_len

from fairsect.metrics.metric import Metric
from fairsect.render.blocks import RIGHT_TO_LEFT, printable

# Lengths are in points. A phone that is 390 pixels wide draws a point as about one pixel.
CHART_WIDTH = 352
FONT_SIZE = 12
LINE_HEIGHT = 15
SIDE_MARGIN = 6
# The height of a labelled row whose name takes one line.
ROW_HEIGHT = 34
_POINTS_PER_INCH = 72
# How many times wider bold text is than regular text.
BOLD_FACTOR = 1.15

# The Okabe–Ito palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#767676", "#1A1A1A"
GUIDE = "#E3E3E3"
# A colour and a marker for each series, so that no chart relies on colour alone.
SERIES = (
    (BLUE, "o"),
    (ORANGE, "s"),
    ("#009E73", "D"),
    ("#CC79A7", "^"),
    ("#E69F00", "v"),
    ("#56B4E9", "P"),
    (INK, "*"),
    (GREY, "X"),
)

# The group id of axes whose figure was made here, and may therefore be resized.
_RESIZABLE = "fairsect"
# Matplotlib's settings are global to the process, so only one thread at a time may change them.
_SETTINGS_LOCK = threading.Lock()
# A label may wrap after a space, a colon, an underscore or a hyphen, but not before a slash.
_LINE_BREAK = re.compile(r"(?<=[ :_-])(?!/)")


def prepare_axes(ax: Axes | None, name: str, height: float, left: float = SIDE_MARGIN) -> Axes:
    """Style the given axes, or make a figure with new axes.

    Args:
        ax: The caller's axes, or None.
        name: A description of the chart, for screen readers.
        height: The height of the plotting area in points, if the figure may be resized.
        left: The left margin in points, likewise.
    """
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure().subplots()
        ax.set_gid(_RESIZABLE)
    if ax.get_gid() == _RESIZABLE and isinstance(ax.figure, Figure):
        ax.figure.set_size_inches(CHART_WIDTH / _POINTS_PER_INCH, height / _POINTS_PER_INCH)
        ax.set_position((left / CHART_WIDTH, 0, 1 - (left + SIDE_MARGIN) / CHART_WIDTH, 1))
        add_margin(ax, above=4, below=4)
    ax.set_label(name)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=FONT_SIZE, color=GREY)
    return ax


def add_margin(ax: Axes, *, above: float = 0, below: float = 0) -> None:
    """Make a resizable figure taller by these many points, keeping the size of its axes."""
    if ax.get_gid() != _RESIZABLE or not isinstance(ax.figure, Figure):
        return
    left, bottom, width, height = ax.get_position().bounds  # As fractions of the figure.
    before = _POINTS_PER_INCH * ax.figure.get_figheight()
    after = before + above + below
    ax.figure.set_figheight(after / _POINTS_PER_INCH)
    ax.set_position((left, (bottom * before + below) / after, width, height * before / after))


def draw_text(ax: Axes, x: float, y: float, text: str, **options: Any) -> None:
    """Draw text literally. By default Matplotlib would read "$...$" in a name as mathematics."""
    ax.text(x, y, text, **{"fontsize": FONT_SIZE, "color": INK, "parse_math": False, **options})


def labelled_rows(
    ax: Axes | None,
    name: str,
    names: Sequence[str],
    figures: Sequence[str],
    bold: Sequence[bool] = (),
) -> tuple[Axes, list[float]]:
    """Prepare axes for a dot plot, in which each row is a guide line with its labels above it.

    Args:
        ax: The caller's axes, or None.
        name: A description of the chart, for screen readers.
        names: The label at the left of each row.
        figures: The label at the right of each row.
        bold: For each row, whether its labels are bold.

    Returns:
        The axes, and the y coordinate of each row, from the top down.
    """
    bold = bold or [False] * len(names)
    figure_width = BOLD_FACTOR * max(map(text_width, figures), default=0)
    name_width = (CHART_WIDTH - 2 * SIDE_MARGIN) / FONT_SIZE - figure_width - 0.5
    regular_labels = distinct_labels(names, name_width, lines=2)
    bold_labels = distinct_labels(names, name_width / BOLD_FACTOR, lines=2)
    labels = [(bold_labels if is_bold else regular_labels)[i] for i, is_bold in enumerate(bold)]

    # The rows are one unit apart, and further where a label takes a second line.
    extra_heights = [label.count("\n") * LINE_HEIGHT / ROW_HEIGHT for label in labels]
    rows: list[float] = []
    for extra_height in extra_heights:
        rows.append(rows[-1] + 1 + extra_height if rows else 0)
    top = -0.8 - (extra_heights[0] if labels else 0)
    bottom = max(rows, default=0) + 0.4

    ax = prepare_axes(ax, name, ROW_HEIGHT * (bottom - top))
    for index, row in enumerate(rows):
        options = {
            "transform": ax.get_yaxis_transform(),
            "va": "bottom",
            "weight": "bold" if bold[index] else None,
        }
        draw_text(ax, 0, row - 0.22, labels[index], **options)
        draw_text(ax, 1, row - 0.22, figures[index], ha="right", **options)
        ax.axhline(row, color=GUIDE, linewidth=1, zorder=0)
    ax.set(ylim=(bottom, top), yticks=[])
    ax.spines["left"].set_visible(False)
    return ax, rows


def percent_tick(rate: float, _position: object = None) -> str:
    """Format an axis tick as a percentage without trailing zeros: "20%" or "0.5%"."""
    return f"{round(100 * rate, 9):.9g}%"


def metric_axis(ax: Axes, metric: Metric, label: str) -> None:
    """Set up the x axis for a base metric's values. A rate's axis starts at 0%."""
    if metric.is_rate:
        ax.set_xlim(0, min(1, ax.get_xlim()[1]))
    has_short_ticks = metric.is_rate and ax.get_xlim()[1] > 0.01
    ax.locator_params(axis="x", nbins=5 if has_short_ticks else 3)
    if not metric.is_rate:
        ax.xaxis.set_major_formatter("{x:,.10g}")
    value_axis(ax, label, is_rate=metric.is_rate)


def value_axis(ax: Axes, label: str, *, is_rate: bool = False) -> None:
    """Label the x axis and fix its ticks. Call this after the axis's limits are set."""
    axis_width = ax.get_position().width * CHART_WIDTH
    label = wrap_label(label, axis_width / FONT_SIZE, lines=3)
    ax.set_xlabel(label, fontsize=FONT_SIZE, parse_math=False)
    add_margin(ax, below=24 + LINE_HEIGHT * (1 + label.count("\n")))
    if is_rate:
        ax.xaxis.set_major_formatter(FuncFormatter(percent_tick))
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    ax.set_xticks(ticks)
    # A centred tick label at the very edge would be cut off, so it is aligned inward.
    for tick, tick_label in zip(ticks, ax.get_xticklabels(), strict=True):
        fraction = ax.transAxes.inverted().transform(ax.transData.transform((tick, 0)))[0]
        half_width = FONT_SIZE * text_width(tick_label.get_text()) / 2
        space_right = (1 - fraction) * axis_width + SIDE_MARGIN
        space_left = fraction * axis_width + CHART_WIDTH - SIDE_MARGIN - axis_width
        if space_right < half_width:
            tick_label.set_horizontalalignment("right")
        elif space_left < half_width:
            tick_label.set_horizontalalignment("left")


def side_label(ax: Axes, label: str) -> None:
    """Label the y axis, at a fixed place so that wide ticks cannot push it off the figure."""
    ax.set_ylabel(label, fontsize=FONT_SIZE)
    if ax.get_gid() == _RESIZABLE:
        box = ax.get_position()
        ax.yaxis.set_label_coords(((FONT_SIZE + 2) / CHART_WIDTH - box.x0) / box.width, 0.4)


def legend_above(ax: Axes) -> None:
    """Put a legend of the labelled artists above the axes, in as many columns as fit."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    available = (CHART_WIDTH - 2 * SIDE_MARGIN) / FONT_SIZE
    symbol_width, spacing = 1.7, 1.0
    labels = distinct_labels([label.strip() for label in labels], available - symbol_width)
    entry_widths = [symbol_width + spacing + text_width(label) for label in labels]
    if sum(entry_widths) <= available + spacing:
        columns = len(labels)
    else:
        columns = max(int((available + spacing) // max(entry_widths)), 1)
    box = ax.get_position()
    left = (SIDE_MARGIN / CHART_WIDTH - box.x0) / box.width if ax.get_gid() == _RESIZABLE else 0
    legend = ax.legend(
        handles,
        # Matplotlib drops a label that starts with an underscore, so the real labels come later.
        ["label"] * len(labels),
        loc="lower left",
        bbox_to_anchor=(left, 1),
        ncols=columns,
        frameon=False,
        fontsize=FONT_SIZE,
        borderaxespad=0,
        borderpad=0.3,
        labelspacing=0.4,
        columnspacing=spacing,
        handlelength=symbol_width - 0.4,
        handletextpad=0.4,
    )
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set(text=label, parse_math=False)
    add_margin(ax, above=4 + 1.5 * FONT_SIZE * math.ceil(len(labels) / columns))


def as_svg(draw: Callable[..., object], name: str) -> str:
    """Draw a chart as an inline SVG element.

    The text is not converted to outlines, so the reader's fonts can draw any script.

    Args:
        draw: Draws the chart when called as `draw(ax=...)`.
        name: Salts the SVG's ids, so it must differ between the charts of one page.
    """
    settings = {
        "svg.fonttype": "none",
        "svg.hashsalt": name,
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
    }
    with _SETTINGS_LOCK, style.context(["default", settings]):
        figure, output = Figure(dpi=_POINTS_PER_INCH), io.StringIO()
        ax = figure.subplots()
        ax.set_gid(_RESIZABLE)
        draw(ax=ax)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        renderer = _AnyScriptRenderer(*figure.bbox.size, output, metadata=no_metadata)  # type: ignore[no-untyped-call]
        figure.draw(renderer)
        renderer.finalize()  # type: ignore[no-untyped-call]
    svg = output.getvalue()
    # Inside HTML, an SVG needs no XML prologue and no namespaces.
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
    description = escape(printable(str(ax.get_label()) or "Chart"))
    svg = svg.replace("<svg", f'<svg role="img" aria-label="{description}"', 1)
    # The ids of the groups would repeat from one chart to the next.
    return re.sub(r'<g id="[^"]*"', "<g", svg)


class _AnyScriptRenderer(RendererSVG):
    """An SVG renderer for text in any script, including scripts that Matplotlib's font lacks."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """Measure a missing glyph as one "n" per cell, or Matplotlib would warn about it."""
        stand_in = "".join(char if _has_glyph(char) else "n" * cell_len(char) for char in s)
        return super().get_text_width_height_descent(stand_in, prop, ismath)  # type: ignore[no-untyped-call]

    def draw_text(self, gc: Any, x: float, y: float, s: str, *rest: Any, **options: Any) -> None:
        """End each right-to-left run with a mark that keeps the following text in place."""
        marked = RIGHT_TO_LEFT.sub("\\g<0>\N{LEFT-TO-RIGHT MARK}", s)
        super().draw_text(gc, x, y, marked, *rest, **options)  # type: ignore[no-untyped-call]


def text_width(text: str) -> float:
    """The width of one line of text, in ems."""
    return sum(map(_character_width, text))


def shorten(text: str, width: float) -> str:
    """Fit text into `width` ems by replacing its middle with an ellipsis.

    The end is kept, because subgroups often differ only in their last attribute.
    """
    text = printable(text)
    if _characters_that_fit(text, width) == len(text):
        return text
    head = _characters_that_fit(text, 0.55 * (width - 1))
    tail = _characters_that_fit(text[::-1], width - 1 - text_width(text[:head]))
    return f"{text[:head].rstrip()}…{text[len(text) - tail :].lstrip()}"


def wrap_label(text: str, width: float, lines: int = 2) -> str:
    """Wrap text onto at most `lines` lines of `width` ems, shortening the last line if needed."""
    text = printable(text)
    fitting = _characters_that_fit(text, width)
    if lines == 1 or fitting == len(text):
        return shorten(text, width)
    # Take the last natural break that fits, unless the line would be less than a third full.
    breaks = [match.start() for match in _LINE_BREAK.finditer(text, fitting // 3, fitting + 1)]
    end = max((position for position in breaks if position <= fitting), default=fitting)
    return f"{text[:end].rstrip()}\n{wrap_label(text[end:].lstrip(), width, lines - 1)}"


def distinct_labels(names: Sequence[str], width: float, lines: int = 1) -> list[str]:
    """Fit names into `width` ems as `wrap_label` does, but keep them distinguishable.

    Names that would be shortened to the same label show the part in which they differ, as in
    "…deep…" and "…wide…". If that is not enough, they are numbered.
    """
    labels = [wrap_label(name, width, lines) for name in names]
    for repeated, count in Counter(labels).items():
        if count > 1:
            indices = [index for index, label in enumerate(labels) if label == repeated]
            parts = _differing_parts([names[index] for index in indices])
            for index, part in zip(indices, parts, strict=True):
                labels[index] = wrap_label(part, width, lines)
    counts = Counter(labels)
    for index, name in enumerate(names):
        if counts[labels[index]] > 1:
            labels[index] = f"{wrap_label(name, width - 2.5, lines)} #{index + 1}"
    return labels


def _differing_parts(names: Sequence[str]) -> list[str]:
    """The names with their common prefix and suffix replaced by ellipses."""
    prefix = _common_prefix_length(names)
    suffix = _common_prefix_length([name[prefix:][::-1] for name in names])
    before = "…" if prefix else ""
    after = "…" if suffix else ""
    return [before + name[prefix : len(name) - suffix] + after for name in names]


def _common_prefix_length(names: Sequence[str]) -> int:
    """The length of the common prefix, less up to 8 letters of the word in which names diverge."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    prefix = "".join(letters[0] for letters in shared)
    return len(re.sub(r"[^\W_]{1,8}$", "", prefix))


def _characters_that_fit(text: str, width: float) -> int:
    """How many leading characters fit into `width` ems."""
    # At most six characters are taken to fit an em, so a very long name is not measured in full.
    widths = map(_character_width, text[: int(6 * width)])
    return sum(total <= width for total in accumulate(widths))


def _font() -> FT2Font:
    return font_manager.get_font(font_manager.findfont("DejaVu Sans"))


@cache
def _has_glyph(character: str) -> bool:
    return bool(_font().get_char_index(ord(character)))


@cache
def _character_width(character: str) -> float:
    """A character's advance in ems, estimated from its terminal width if the font lacks it."""
    if not _has_glyph(character):
        return 0.6 * cell_len(character)
    font = _font()
    font.set_size(100, _POINTS_PER_INCH)
    # FreeType gives the advance in 16.16 fixed point, here for a font of 100 points.
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100
