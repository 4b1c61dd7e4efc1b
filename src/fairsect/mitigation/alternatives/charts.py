"""The chart of what each fairer model costs."""

import math

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fairsect.mitigation.alternatives.results import Alternatives, Candidate
from fairsect.render.canvas import (
    BLUE,
    GREY,
    GUIDE,
    INK,
    ORANGE,
    draw_text,
    legend_above,
    percent_tick,
    prepare_axes,
    side_label,
    value_axis,
)


def accuracy_against_score(record: Alternatives, *, ax: Axes | None = None) -> Axes:
    """On the reporting rows. Each dot bears its setting, and its intervals are grey."""
    ax = prepare_axes(ax, "Each model's accuracy against its score", 220, left=72)
    scored = [each for each in record.distinct if each.score.value is not None]
    ends = [end for each in scored for end in (each.score.value or 0, *(each.score.interval or ()))]
    edge = 1.1 * max([end for end in ends if math.isfinite(end)] + [record.at_most or 0, 0.01])

    def across(candidate: Candidate) -> float:
        """An infinite score stands at the edge, as an arrow."""
        return min(candidate.score.value or 0, edge)

    def is_on_frontier(candidate: Candidate) -> bool:
        return any(each.on_frontier for each in (candidate, *record.alike(candidate)))

    frontier = sorted(filter(is_on_frontier, scored), key=across)
    accuracies = [each.accuracy for each in frontier]
    ax.plot(list(map(across, frontier)), accuracies, color=BLUE, linewidth=1, label="frontier")
    for each in scored:
        score, accuracy = across(each), each.accuracy
        reach = [min(end, edge) for end in each.score.interval or (score, score)]
        ax.plot(reach, [accuracy] * 2, [score] * 2, each.accuracy_interval, color=GUIDE, zorder=1)
        colour, marker, label = (INK, "s", "plain") if each is record.plain else (BLUE, "o", "")
        if each is record.best:
            colour, marker, label = ORANGE, "D", f"chosen: {each.name}"
        marker = ">" if each.score.value == math.inf else marker
        ax.plot(score, accuracy, marker, color=colour, label=label, clip_on=False, zorder=3)
    # The chosen one first, and then those whose labels cover no other.
    line, labelled = 0.07 * (ax.get_ylim()[1] - ax.get_ylim()[0]), list[float]()
    for each in sorted(frontier, key=lambda each: each is not record.best):
        if each is not record.plain and all(abs(each.accuracy - at) > line for at in labelled):
            labelled.append(each.accuracy)
            beside = min(across(each) + 0.04 * edge, 0.85 * edge)
            draw_text(ax, beside, each.accuracy, each.name.rpartition(" ")[2], va="top", color=GREY)
    if floors := [each for each in scored if each.score.noise_floor is not None]:
        places = [min(each.score.noise_floor or 0, edge) for each in floors]
        ax.plot(places, [each.accuracy for each in floors], "x", color=GREY, label="noise floor")
    if record.at_most is not None:
        ax.axvline(record.at_most, color=INK, linestyle="--", linewidth=1, label="limit")
    ax.set_xlim(0, edge)
    ax.locator_params(nbins=4)
    ax.yaxis.set_major_formatter(FuncFormatter(percent_tick))
    side_label(ax, "accuracy")
    value_axis(ax, f"{record.meta} (lower is fairer)")
    legend_above(ax)
    return ax
