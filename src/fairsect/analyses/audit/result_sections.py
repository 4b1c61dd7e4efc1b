"""Sections that are built once for each result of an audit.

A `ResultSection` is like a `Section`, but its function also takes one result. `for_each_result`
turns some of them into an ordinary section for an outline.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from fairsect.analyses.audit.findings import tabulated_results
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.findings import shares_metric_with_other_models
from fairsect.auditing.results import Result
from fairsect.render.blocks import Block, Blocks, Fold
from fairsect.render.outline import (
    MOST_RESULTS_ON_A_PAGE,
    RenderOptions,
    Section,
    Verbosity,
    blocks_of,
)
from fairsect.reporting.findings import strongest_results
from fairsect.reporting.phrases import plain_title
from fairsect.reporting.sentences import result_title

BuildForResult = Callable[[Result, Audit, RenderOptions], Blocks]
Intro = Callable[[Audit], Iterable[Block]]


def _no_intro(audit: Audit) -> Iterable[Block]:
    return ()


@dataclass(frozen=True)
class ResultSection:
    """A part of the report on one result. A page shows its title and intro once for all results."""

    build: BuildForResult
    title: str
    intro: Intro = _no_intro


def result_section(
    title: str, *, intro: Intro = _no_intro
) -> Callable[[BuildForResult], ResultSection]:
    """Make a `ResultSection` of a function from a result, its audit and the options to blocks."""
    return lambda build: ResultSection(build, title, intro)


def for_each_result(*parts: ResultSection) -> Section[Audit]:
    """Make a section that builds these parts for each result that is shown.

    A page has a heading for each part, with the results under it. The other media have a heading
    for each result, with the parts under it.
    """

    def build(audit: Audit, options: RenderOptions) -> Blocks:
        if not options.is_page:
            return _folds(parts, audit, options)
        sections = [Section(partial(_folds, [part]), part.title, part.intro) for part in parts]
        return blocks_of(sections, audit, options)

    return Section(build)


def _folds(parts: Sequence[ResultSection], audit: Audit, options: RenderOptions) -> Blocks:
    """One titled fold for each result that is shown, unless the parts have nothing to say of it."""
    if options.verbosity is Verbosity.FULL:
        shown = strongest_results(audit.results, options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE))
    else:
        shown = tabulated_results(audit, is_page=options.is_page)
    for result in shown:
        blocks = [block for part in parts for block in part.build(result, audit, options)]
        if not blocks:
            continue
        if options.is_page_summary:
            names_model = shares_metric_with_other_models(result, audit)
            title = plain_title(result, audit, names_model=names_model)
        else:
            title = result_title(result)
        yield Fold(title, blocks, open=not options.is_appendix, major=True)
