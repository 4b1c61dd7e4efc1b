"""The head of a page: its title, and what the reader must know before any figure."""

import os
from collections.abc import Iterator
from datetime import UTC, date, datetime

from fairsect._core.text import counted
from fairsect.auditing.results import Audit, Provenance
from fairsect.auditing.search import Search
from fairsect.policy.check import Check
from fairsect.render.blocks import Span, Words
from fairsect.render.command import files_in
from fairsect.render.concluding.coverage import incomplete_rows
from fairsect.render.wording.answer import ended, said, sentence
from fairsect.render.wording.notation import joined, long_date
from fairsect.render.wording.phrases import phrases, positive_means

_MOST_NAMED = 3


def title(report: Provenance) -> str:
    if report.words.title:
        return report.words.title
    if isinstance(report, Search):
        return "Which groups fare differently"
    return "Fairness check" if isinstance(report, Check) else "Fairness report"


def summary(data: Provenance, command: str | None) -> Words:
    files = files_in(command) if command else []
    source = counted(len(files), "file") if files[_MOST_NAMED:] else joined(files)
    people = phrases(data).count(data.people.read)
    if data.cluster:
        people = f"{counted(data.rows.read, 'row')} from {people}"
    if source:
        people += f" in {source}"
    words = [ended(data.words.purpose), f"{people}, compared by {joined(data.sensitive)}."]
    if data.where:
        words.append(f"Only the rows where {joined(data.where.tests)} are audited.")
    author = f" by {data.words.prepared_by}" if data.words.prepared_by else ""
    words += [*_columns(data), ended(f"Prepared{author} on {_today()}")]
    if lost := data.rows.read - data.rows.used:
        words.append(f"{counted(lost, 'row')} had to be left out of {_losing(data)}: see ")
        return said(words), Span("the method", link="method-and-data"), "."
    return said(words)


def _losing(data: Provenance) -> str:
    """The results that lose the rows, whether those lack a value or are withheld."""
    everywhere, anywhere = incomplete_rows(data)
    partly = len(data.withheld.partly or ()) if data.withheld else 0
    if everywhere == anywhere and not partly:
        return "every result"
    if everywhere or (data.withheld and data.withheld.subgroups > partly):
        return "some or all results"
    return "some results"


def _columns(data: Provenance) -> Iterator[str]:
    """What the decision and the true outcome are in the data."""
    own, label = data.words, positive_means(data, data.label)
    scopes = data.results if isinstance(data, Audit) else getattr(data, "searched", ())
    models = list(dict.fromkeys(s.model for s in scopes if s.base_metric.reads_decisions))
    if data.labels_alone:
        yield "There is no model here: this is about the recorded outcomes themselves."
    elif models and not data.classes:
        decision = phrases(data).decision.subject
        if len(models) == 1:
            yield sentence(f"here {decision} means {positive_means(data, models[0])}")
        else:
            words = phrases(data)
            which = f"which {words.people} {words.decision.happened}"
            yield f"{len(models):,} models each decided {which}."
    if label and not data.classes and any(each.column == data.label for each in data.values):
        outcome = phrases(data).label.subject if own.label_means else "a positive true outcome"
        yield sentence(f"{outcome} means {label}")


def _today() -> str:
    """SOURCE_DATE_EPOCH fixes it, as for any reproducible build."""
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "")
    is_fixed = fixed.isdecimal() and len(fixed) <= 11
    day = datetime.fromtimestamp(int(fixed), UTC).date() if is_fixed else date.today()
    return long_date(day)
