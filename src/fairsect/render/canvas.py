"""What the charts share. They are narrow, with names above their rows, so that they fit a phone."""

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

# MERGED from render.plots.lettering:
# Users' names fitted into a chart. A `room` is a width in ems, and its table has them whole.


# How much wider bold letters are.
BOLD_FACTOR = 1.15
_BREAK = re.compile(r"(?<=[ :_-])(?!/)")


def text_width(words: str) -> float:
    return sum(map(_width, words))


def shorten(words: str, room: float) -> str:
    """The middle goes, since subgroups often differ only in their last attribute."""
    words = printable(words)
    if _fitting(words, room) == len(words):
        return words
    head = _fitting(words, 0.55 * (room - 1))
    tail = _fitting(words[::-1], room - 1 - text_width(words[:head]))
    return f"{words[:head].rstrip()}…{words[len(words) - tail :].lstrip()}"


def wrap_label(words: str, room: float, lines: int = 2) -> str:
    """On so many lines at most, of which the last may be cut."""
    words = printable(words)
    end = _fitting(words, room)
    if lines == 1 or end == len(words):
        return shorten(words, room)
    breaks = [each.start() for each in _BREAK.finditer(words, end // 3, end + 1)]
    end = max((each for each in breaks if each <= end), default=end)
    return f"{words[:end].rstrip()}\n{wrap_label(words[end:].lstrip(), room, lines - 1)}"


def distinct_labels(names: Sequence[str], room: float, lines: int = 1) -> list[str]:
    """Names that would be cut to the same words keep the part in which they differ."""
    shown = [wrap_label(name, room, lines) for name in names]
    for same, times in Counter(shown).items():
        if times > 1:
            places = [place for place, each in enumerate(shown) if each == same]
            parts = _differing([names[place] for place in places])
            for place, part in zip(places, parts, strict=True):
                shown[place] = wrap_label(part, room, lines)
    counts = Counter(shown)
    return [
        each if counts[each] == 1 else f"{wrap_label(name, room - 2.5, lines)} #{place}"
        for place, (name, each) in enumerate(zip(names, shown, strict=True), 1)
    ]


def _differing(names: Sequence[str]) -> list[str]:
    start = _shared(names)
    end = _shared([name[start:][::-1] for name in names])
    return ["…" * (start > 0) + name[start : len(name) - end] + "…" * (end > 0) for name in names]


def _shared(names: Sequence[str]) -> int:
    """How many letters they all start with, short of the word in which they part."""
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return len(re.sub(r"[^\W_]{1,8}$", "", "".join(letters[0] for letters in alike)))


def _fitting(letters: str, room: float) -> int:
    return sum(each <= room for each in accumulate(map(_width, letters[: int(6 * room)])))


def _font() -> FT2Font:
    return font_manager.get_font(font_manager.findfont("DejaVu Sans"))


@cache
def has_glyph(letter: str) -> bool:
    return bool(_font().get_char_index(ord(letter)))


@cache
def _width(letter: str) -> float:
    if not has_glyph(letter):
        return 0.6 * cell_len(letter)
    font = _font()
    font.set_size(100, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / 100


# MERGED from render.plots.canvas:
# What the charts share. They are narrow, with names above their rows, so that they fit a phone.


# Lengths are in points. A phone 390 pixels wide draws each as a little more than a pixel.
CHART_WIDTH, FONT_SIZE, LINE_HEIGHT = 352, 12, 15
# The margin at each side of a chart of rows, and the height of a row with a name of one line.
SIDE_MARGIN, ROW_HEIGHT = 6, 34
# Marks the axes whose figure is ours to size.
_OURS = "fairsect"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes say the same.
BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#767676", "#1A1A1A"
GUIDE = "#E3E3E3"
SERIES = tuple(
    zip(
        (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK, GREY),
        "osD^vP*X",
        strict=True,
    )
)

# Matplotlib has one set of settings for the whole process, so charts take turns to borrow it.
_SETTINGS_LOCK = threading.Lock()


def prepare_axes(ax: Axes | None, name: str, height: float, left: float = SIDE_MARGIN) -> Axes:
    """Axes to draw on, with a `name` for screen readers. Only a figure made here is sized."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure().subplots()
        ax.set_gid(_OURS)
    if ax.get_gid() == _OURS and isinstance(ax.figure, Figure):
        ax.figure.set_size_inches(CHART_WIDTH / 72, height / 72)
        ax.set_position((left / CHART_WIDTH, 0, 1 - (left + SIDE_MARGIN) / CHART_WIDTH, 1))
        add_margin(ax, above=4, below=4)
    ax.set_label(name)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=FONT_SIZE, color=GREY)
    return ax


def add_margin(ax: Axes, *, above: float = 0, below: float = 0) -> None:
    """Makes our own figure taller, and leaves its axes their size."""
    if ax.get_gid() == _OURS and isinstance(ax.figure, Figure):
        (left, bottom, across, up), old = ax.get_position().bounds, 72 * ax.figure.get_figheight()
        new = old + above + below
        ax.figure.set_figheight(new / 72)
        ax.set_position((left, (bottom * old + below) / new, across, up * old / new))


def draw_text(ax: Axes, x: float, y: float, words: str, **options: Any) -> None:
    """Users' text, which Matplotlib must not read as mathematics."""
    ax.text(x, y, words, **{"fontsize": FONT_SIZE, "color": INK, "parse_math": False, **options})


def labelled_rows(
    ax: Axes | None,
    name: str,
    names: Sequence[str],
    figures: Sequence[str],
    bold: Sequence[bool] = (),
) -> tuple[Axes, list[float]]:
    """Axes with a name above each row, and its figure at the right; and where the rows lie."""
    room = (
        (CHART_WIDTH - 2 * SIDE_MARGIN) / FONT_SIZE
        - BOLD_FACTOR * max(map(text_width, figures), default=0)
        - 0.5
    )
    bold = bold or [False] * len(names)
    fitted = {
        False: distinct_labels(names, room, lines=2),
        True: distinct_labels(names, room / BOLD_FACTOR, lines=2),
    }
    names = [fitted[is_bold][place] for place, is_bold in enumerate(bold)]
    rows: list[float] = []
    for each in names:
        rows.append(rows[-1] + 1 + each.count("\n") * LINE_HEIGHT / ROW_HEIGHT if rows else 0)
    top = -0.8 - "".join(names[:1]).count("\n") * LINE_HEIGHT / ROW_HEIGHT
    bottom = max(rows, default=0) + 0.4
    ax = prepare_axes(ax, name, ROW_HEIGHT * (bottom - top))
    for place, row in enumerate(rows):
        options = {
            "transform": ax.get_yaxis_transform(),
            "va": "bottom",
            "weight": "bold" if bold[place] else None,
        }
        draw_text(ax, 0, row - 0.22, names[place], **options)
        draw_text(ax, 1, row - 0.22, figures[place], ha="right", **options)
        ax.axhline(row, color=GUIDE, linewidth=1, zorder=0)
    ax.set(ylim=(bottom, top), yticks=[])
    ax.spines["left"].set_visible(False)
    return ax, rows


def percent_tick(rate: float, _: object = None) -> str:
    """A tick, which is a round number."""
    return f"{round(100 * rate, 9):.9g}%"


def value_axis(ax: Axes, label: str, *, is_rate: bool = False) -> None:
    """The axis along the bottom, once its limits are set."""
    across = ax.get_position().width * CHART_WIDTH
    label = wrap_label(label, across / FONT_SIZE, lines=3)
    ax.set_xlabel(label, fontsize=FONT_SIZE, parse_math=False)
    add_margin(ax, below=24 + LINE_HEIGHT * (1 + label.count("\n")))
    if is_rate:
        ax.xaxis.set_major_formatter(FuncFormatter(percent_tick))
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    ax.set_xticks(ticks)
    # Centred, a label at the very edge would be cut off.
    for tick, words in zip(ticks, ax.get_xticklabels(), strict=True):
        place = ax.transAxes.inverted().transform(ax.transData.transform((tick, 0)))[0]
        half = FONT_SIZE * text_width(words.get_text()) / 2
        if (1 - place) * across + SIDE_MARGIN < half:
            words.set_horizontalalignment("right")
        elif place * across + CHART_WIDTH - SIDE_MARGIN - across < half:
            words.set_horizontalalignment("left")


def side_label(ax: Axes, label: str) -> None:
    """At our figure's very edge, so that it is never pushed past it."""
    ax.set_ylabel(label, fontsize=FONT_SIZE)
    if ax.get_gid() == _OURS:
        box = ax.get_position()
        ax.yaxis.set_label_coords(((FONT_SIZE + 2) / CHART_WIDTH - box.x0) / box.width, 0.4)


def legend_above(ax: Axes) -> None:
    """In as many columns as fit, with names that stay distinct."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    room, key, between = (CHART_WIDTH - 2 * SIDE_MARGIN) / FONT_SIZE, 1.7, 1.0
    labels = distinct_labels([label.strip() for label in labels], room - key)
    widths = [key + between + text_width(label) for label in labels]
    fitting = len(labels) if sum(widths) <= room + between else (room + between) // max(widths)
    columns = max(int(fitting), 1)
    box = ax.get_position()
    left = (SIDE_MARGIN / CHART_WIDTH - box.x0) / box.width if ax.get_gid() == _OURS else 0
    legend = ax.legend(
        handles,
        ["label"] * len(labels),
        loc="lower left",
        bbox_to_anchor=(left, 1),
        ncols=columns,
        frameon=False,
        fontsize=FONT_SIZE,
        borderaxespad=0,
        borderpad=0.3,
        labelspacing=0.4,
        columnspacing=between,
        handlelength=key - 0.4,
        handletextpad=0.4,
    )
    # Given at first, a name that starts with an underscore would be left out.
    for words, label in zip(legend.get_texts(), labels, strict=True):
        words.set(text=label, parse_math=False)
    add_margin(ax, above=4 + 1.5 * FONT_SIZE * math.ceil(len(labels) / columns))


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """Matplotlib would warn of letters that its font lacks, but the reader's will draw them."""
        stand_in = "".join(each if has_glyph(each) else "n" * cell_len(each) for each in s)
        return super().get_text_width_height_descent(stand_in, prop, ismath)  # type: ignore[no-untyped-call]

    def draw_text(self, gc: Any, x: float, y: float, s: str, *rest: Any, **options: Any) -> None:
        """A mark after each right-to-left name keeps what follows it in its place."""
        marked = RIGHT_TO_LEFT.sub("\\g<0>\N{LEFT-TO-RIGHT MARK}", s)
        super().draw_text(gc, x, y, marked, *rest, **options)  # type: ignore[no-untyped-call]


def as_svg(draw: Callable[..., object], name: str) -> str:
    """A chart for a page. Its text stays text, so the reader's own fonts draw any script."""
    settings = {
        "svg.fonttype": "none",
        "svg.hashsalt": name,
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
    }
    with _SETTINGS_LOCK, style.context(["default", settings]):
        figure, page = Figure(dpi=72), io.StringIO()
        ax = figure.subplots()
        ax.set_gid(_OURS)
        draw(ax=ax)
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        renderer = _Renderer(*figure.bbox.size, page, metadata=unsigned)  # type: ignore[no-untyped-call]
        figure.draw(renderer)
        renderer.finalize()  # type: ignore[no-untyped-call]
    svg = page.getvalue()
    # Inside HTML it needs no prologue or namespaces, and its groups' ids would repeat.
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
    named = escape(printable(str(ax.get_label()) or "Chart"))
    svg = svg.replace("<svg", f'<svg role="img" aria-label="{named}"', 1)
    return re.sub(r'<g id="[^"]*"', "<g", svg)


def metric_axis(ax: Axes, metric: Metric, label: str) -> None:
    if metric.is_rate:
        ax.set_xlim(0, min(1, ax.get_xlim()[1]))
    ax.locator_params(axis="x", nbins=5 if metric.is_rate and ax.get_xlim()[1] > 0.01 else 3)
    if not metric.is_rate:
        ax.xaxis.set_major_formatter("{x:,.10g}")
    value_axis(ax, label, is_rate=metric.is_rate)
