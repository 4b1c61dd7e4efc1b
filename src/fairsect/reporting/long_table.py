"""What the long tables of an audit, a search and a check have in common.

Each of their rows is about one scope: a model and a base metric, in one stratum and for one class.
`render.exports` describes the long table and its views.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from fairsect._core.subgroups import NamedKey, describe
from fairsect.auditing.base_report import Provenance
from fairsect.metrics.metric import Scope, Topic
from fairsect.render.exports import Frame, KeyPath, Row


def scope_frame(
    data: Provenance, figures: Sequence[str], *, attributes: Sequence[str] = ()
) -> Frame:
    """Return a frame whose first columns are the model, the metric and any class."""
    labels = ("model", "metric", "class") if data.classes else ("model", "metric")
    return Frame(labels=labels, attributes=attributes, figures=figures)


def rate_figures(data: Provenance) -> tuple[str, ...]:
    """Return the columns of a group's rate. With clusters, its rows are counted as well."""
    figures = ("numerator", "denominator", "people", "value", "low", "high")
    return (*figures, "rows") if data.cluster else figures


def scope_row(
    kind: str,
    scope: Scope,
    figures: Mapping[str, Any],
    *,
    key: NamedKey | None = None,
    path: KeyPath = (),
    tracked: Sequence[str] = (),
) -> Row:
    """Return a row that is labelled with its scope, and whose key starts with the stratum."""
    labelled = {**figures, "model": scope.model, "metric": scope.metric, "class": scope.class_}
    return Row(kind, labelled, {**scope.stratum, **(key or {})}, path, tracked)


def scope_path(scope: Scope) -> KeyPath:
    """Return how a scope's keys start in the flat dict: model, metric, any stratum, any class."""
    return scope.model, scope.metric, *stratum_and_class_path(scope)


def stratum_and_class_path(topic: Topic) -> KeyPath:
    """Return the parts of a flat key that name the stratum and the class, if there are any."""
    parts = []
    if topic.stratum:
        parts.append(key_name(topic.stratum))
    if topic.class_ is not None:
        parts.append(f"class {topic.class_}")
    return tuple(parts)


def key_name(key: NamedKey) -> str:
    """Return a group or a stratum as one part of a flat key, such as "sex F__race Asian"."""
    return "__".join(f"{attribute} {describe([value])}" for attribute, value in key.items())
