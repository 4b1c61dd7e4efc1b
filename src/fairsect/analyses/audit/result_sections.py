"""Sections that are built once for each result of an audit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from fairsect.analyses.audit.findings import tabulated_results
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.choice import shares_metric_with_other_models
from fairsect.auditing.results import Result
from fairsect.render.blocks import Block, Blocks, Fold
from fairsect.render.outline import MOST_RESULTS_ON_A_PAGE, RenderOptions, Section, blocks_of
from fairsect.reporting import sentences
from fairsect.reporting.findings import strongest_results
from fairsect.reporting.phrases import plain_title

BuildForResult = Callable[[Result, Audit, RenderOptions], Blocks]


@dataclass(frozen=True)
class ResultSection:
    build: BuildForResult
    title: str
    intro: Callable[[Audit], Iterable[Block]] = lambda audit: ()


def result_section(
    title: str, *, intro: Callable[[Audit], Iterable[Block]] = lambda audit: ()
) -> Callable[[BuildForResult], ResultSection]:
    return lambda build: ResultSection(build, title, intro)


def for_each_result(*parts: ResultSection) -> Section[Audit]:
    """A page groups these parts by section, and the other media group them by result."""

    def build(audit: Audit, options: RenderOptions) -> Blocks:
        if not options.is_page:
            return _folds(parts, audit, options)
        sections = [Section(partial(_folds, [part]), part.title, part.intro) for part in parts]
        return blocks_of(sections, audit, options)

    return Section(build)


def _folds(parts: Sequence[ResultSection], audit: Audit, options: RenderOptions) -> Blocks:
    """One titled fold for each result that is shown."""
    if options.is_full_text or options.is_appendix:
        shown = strongest_results(audit.results, options.row_limit(appendix=MOST_RESULTS_ON_A_PAGE))
    else:
        shown = tabulated_results(audit, is_page=options.is_page)
    for result in shown:
        if blocks := [block for part in parts for block in part.build(result, audit, options)]:
            title = sentences.result_title(result)
            if options.is_page_summary:
                title = plain_title(
                    result, audit, names_model=shares_metric_with_other_models(result, audit)
                )
            yield Fold(title, blocks, open=not options.is_appendix, major=True)
