"""The reports of an audit, a search, a check and advice."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from fairsect.advice.drafting import Advice
from fairsect.api.documents import Document, Shareable
from fairsect.auditing.results import Audit, Provenance
from fairsect.auditing.search import Search
from fairsect.auditing.settings import Settings
from fairsect.metrics.calibration import UNASKED_CALIBRATION
from fairsect.policy.check import Check
from fairsect.render import media
from fairsect.render.exports import records
from fairsect.render.exports.flat_numbers import flat_numbers
from fairsect.render.withholding.redaction import (
    IN_A_PAGE,
    Deferred,
    withheld_report,
)
from fairsect.table.sums import Table


class Tabular(Shareable, Provenance):
    """A report on a table of sums."""

    command: str | None
    # What a page shows, or None if that is all of it. With `hide_below`, there is no other report.
    _for_a_page: Deferred[Provenance | None] | None

    @classmethod
    def _of(
        cls, analyse: Callable[[Table], Provenance], table: Table, settings: Settings, command: str
    ) -> Self:
        """What `analyse` makes of the table, less what `hide_below` withholds."""
        unasked = [UNASKED_CALIBRATION] if table.bands else []
        metrics = (*settings.metrics, *settings.cutoff_metrics, *unasked)
        withhold = partial(withheld_report, analyse, table, metrics)
        if settings.hide_below is not None:
            found, for_a_page = withhold(settings.hide_below) or analyse(table), None
        else:
            found = analyse(table)
            for_a_page = Deferred(partial(withhold, IN_A_PAGE, found))
        fields: dict[str, Any] = {**vars(found), "command": command, "_for_a_page": for_a_page}
        return cls(**fields)

    def to_metrics(self) -> dict[str, float]:
        """The figures as one flat dict, for `mlflow.log_metrics` and the like.

        Returns:
            Numbers, under keys such as model/metric/meta-metric/value. An undefined one has no key.

        Examples:
            >>> import fairsect
            >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
            >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired")
            >>> report.to_metrics()["hired/selection_rate/max_one-vs-all/value"]
            0.5
        """
        return flat_numbers(self)

    def _shown(self, default: int) -> Self:
        shown = self._for_a_page.value if default and self._for_a_page else None
        if shown is None:
            return self
        fields: dict[str, Any] = {**vars(shown), "_for_a_page": None}
        return replace(self, **fields)

    def _kinds(self) -> records.Kinds:
        return records.kinds(self)

    def _page(self) -> str:
        return media.as_page(self._shown(IN_A_PAGE), self.command)


@dataclass(frozen=True, repr=False)
class Report(Tabular, Audit):
    """What `fairsect.audit` returns. Its frames have rows of "subgroups" or of "scores".

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", count="n")
        >>> report.results[0].overall
        0.5
    """

    command: str | None = field(default=None, compare=False)
    _for_a_page: Deferred[Provenance | None] | None = field(default=None, compare=False)


@dataclass(frozen=True, repr=False)
class SearchReport(Tabular, Search):
    """What `fairsect.search` returns. Its frames have rows of "groups".

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> report = fairsect.search(rows, sensitive="sex", prediction="hired", count="n")
        >>> report.groups[0].key
        {'sex': 'F'}
    """

    command: str | None = field(default=None, compare=False)
    _for_a_page: Deferred[Provenance | None] | None = field(default=None, compare=False)


@dataclass(frozen=True, repr=False)
class CheckReport(Tabular, Check):
    """What `fairsect.check` returns. Its frames have rows of "rules", "subgroups" or "scores".

    It is true only for a pass, so that `assert fairsect.check(...)` is a gate.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.2}
        >>> policy = {"sensitive": "sex", "rule": [rule | {"rationale": "Equal access."}]}
        >>> bool(fairsect.check(rows, policy, prediction="hired", count="n"))
        False
    """

    command: str | None = field(default=None, compare=False)
    _for_a_page: Deferred[Provenance | None] | None = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return self.verdict == "pass"


@dataclass(frozen=True, repr=False)
class AdviceReport(Document, Advice):
    """What `fairsect.advise` returns.

    Examples:
        >>> import fairsect
        >>> advice = fairsect.advise(harm="flagged", pattern="blocks", gap="absolute", size="equal")
        >>> advice.metric, advice.adverse
        ('false_positive_rate', True)
    """
