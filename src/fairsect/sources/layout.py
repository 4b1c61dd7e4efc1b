"""Which columns to read and how: the reading options, checked and put in one form."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypedDict

from fairsect.errors import FairsectError
from fairsect.table import Design
from fairsect.text import (
    Names,
    as_text,
    as_tuple,
    assignments,
    matching,
    number_text,
    quote,
    switch,
)


class ReadOptions(TypedDict, total=False):
    """The options that turn rows into a table of sums. docs/reading.md describes each."""

    sensitive: Names
    label: str | None
    prediction: Names
    score: Names
    threshold: float | Iterable[float] | None
    soft: bool
    positive: object
    label_positive: object
    multiclass: bool
    weight: str | None
    count: str | None
    control: Names
    bin: Mapping[str, Iterable[float]] | Names
    categorical: Names
    keep_case: bool


@dataclass(frozen=True)
class Layout:
    sensitive: tuple[str, ...]
    control: tuple[str, ...]
    label: str | None
    predictions: tuple[str, ...]
    scores: tuple[str, ...]
    thresholds: tuple[float, ...]
    soft: bool
    positive: tuple[str, ...]
    label_positive: tuple[str, ...]
    multiclass: bool
    weight: str | None
    count: str | None
    bins: Mapping[str, tuple[float, ...]]
    categorical: tuple[str, ...]
    keep_case: bool

    @property
    def attributes(self) -> tuple[str, ...]:
        return self.control + self.sensitive

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that is read."""
        names = (*self.attributes, self.label, *self.predictions, *self.scores)
        return _names(name for name in (*names, self.weight, self.count) if name is not None)

    @property
    def labels_alone(self) -> bool:
        return not self.predictions and not self.scores

    @property
    def options(self) -> dict[str, object]:
        """The options that say how rows become sums, in the form that two layouts compare by."""
        return {
            "label": self.label,
            "prediction": self.predictions,
            "score": self.scores,
            "threshold": self.thresholds,
            "soft": self.soft,
            "positive": tuple(sorted(self.positive)),
            "label_positive": tuple(sorted(self.label_positive)),
            "multiclass": self.multiclass,
            "weight": self.weight,
            "count": self.count,
            "keep_case": self.keep_case,
        }

    def threshold_model(self, score: str, threshold: float) -> str:
        return f"{score}>={number_text(threshold)}"

    @property
    def design(self) -> Design:
        soft = self.scores if self.soft else ()
        cut = (self.threshold_model(s, t) for s in self.scores for t in self.thresholds)
        return Design(
            sensitive=self.sensitive,
            control=self.control,
            models=(*self.predictions, *cut, *soft) or _names(self.label),
            soft_models=soft,
            bins=self.bins,
            labelled=self.label is not None,
            labels_alone=self.labels_alone,
            multiclass=self.multiclass,
            weighted=self.weight is not None,
            keep_case=self.keep_case,
        )


def read_layout(options: ReadOptions) -> Layout:
    sensitive, control = _names(options.get("sensitive")), _names(options.get("control"))
    if not sensitive:
        raise FairsectError(
            "no sensitive attribute is named.", "name each one's column with --sensitive."
        )
    attributes = control + sensitive
    layout = Layout(
        sensitive=sensitive,
        control=control,
        label=_one_name(options.get("label"), "--label"),
        predictions=_names(options.get("prediction")),
        scores=_names(options.get("score")),
        thresholds=_numbers(options.get("threshold"), "--threshold"),
        soft=switch(options.get("soft"), "--soft"),
        positive=_values(options.get("positive")),
        label_positive=_values(options.get("label_positive")),
        multiclass=switch(options.get("multiclass"), "--multiclass"),
        weight=_one_name(options.get("weight"), "--weight"),
        count=_one_name(options.get("count"), "--count"),
        bins={
            _attribute(name, attributes, "--bin"): _edges(name, edges)
            for name, edges in assignments(options.get("bin"), "--bin", "age=25,45").items()
        },
        categorical=tuple(
            _attribute(name, attributes, "--categorical")
            for name in _names(options.get("categorical"))
        ),
        keep_case=switch(options.get("keep_case"), "--keep-case"),
    )
    _check_consistent(layout)
    return layout


def _check_consistent(layout: Layout) -> None:
    twice = [name for name in layout.control if name in layout.sensitive]
    models = layout.design.models
    rules: list[tuple[object, str, str]] = [
        (
            twice,
            f"column {quote(twice[0] if twice else '')} is both sensitive and a control.",
            "name it with only one of --sensitive and --control.",
        ),
        (
            layout.labels_alone and layout.label is None,
            "there is nothing to audit.",
            "name a model's column with --prediction or --score, or the outcomes with --label.",
        ),
        (
            layout.scores and not layout.thresholds and not layout.soft,
            "a score is not yet a decision.",
            "cut it with --threshold, or read it as a probability with --soft.",
        ),
        (
            layout.thresholds and layout.soft,
            "--threshold and --soft read a score in two different ways.",
            "use one of them.",
        ),
        (
            (layout.thresholds or layout.soft) and not layout.scores,
            "--threshold and --soft apply to scores, and none is named.",
            "name the scores' column with --score.",
        ),
        (
            layout.label_positive and layout.label is None,
            "--label-positive applies to the labels, and none are named.",
            "name their column with --label.",
        ),
        (
            layout.multiclass and (layout.scores or layout.positive or layout.label_positive),
            "--multiclass takes each class in turn, so it has no score and no positive value.",
            "leave out --score, --positive and --label-positive, or leave out --multiclass.",
        ),
        (
            len(set(models)) < len(models),
            "two models have the same name.",
            "name each column with only one of --prediction and --score.",
        ),
    ]
    for broken, problem, hint in rules:
        if broken:
            raise FairsectError(problem, hint)


def _names(names: Any) -> tuple[str, ...]:
    given = as_tuple(names)
    if any(not isinstance(name, str | int) for name in given) or hasattr(names, "iloc"):
        raise FairsectError(
            "columns are given by name, not by their values.",
            "pass the arrays in a dict: audit({'sex': a, 'y': y}, sensitive='sex', label='y').",
        )
    return tuple(dict.fromkeys(map(str, given)))


def _one_name(name: str | None, option: str) -> str | None:
    names = _names(name)
    if len(names) > 1:
        raise FairsectError(f"{option} takes one column.", "give one column's name.")
    return names[0] if names else None


def _values(values: object) -> tuple[str, ...]:
    texts = [as_text(value) for value in as_tuple(values)]
    if None in texts:
        raise FairsectError("a positive value is empty.", "name a value that the column holds.")
    return tuple(text for text in texts if text)


def _numbers(values: Any, option: str) -> tuple[float, ...]:
    numbers = []
    for value in as_tuple(values):
        try:
            numbers.append(float(value))
        except (TypeError, ValueError):
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            raise FairsectError(f"{option} cannot be {quote(str(value))}.", "give a finite number.")
    return tuple(dict.fromkeys(numbers))


def _edges(name: str, edges: Any) -> tuple[float, ...]:
    numbers = _numbers(edges.split(",") if isinstance(edges, str) else edges, "an edge of --bin")
    if not numbers or any(low >= high for low, high in pairwise(numbers)):
        raise FairsectError(
            f"the edges of --bin for {quote(name)} do not rise.",
            "list them from low to high, as in --bin age=25,45.",
        )
    return numbers


def _attribute(name: str, attributes: tuple[str, ...], option: str) -> str:
    if found := matching(name, attributes):
        return attributes[found[0]]
    raise FairsectError(
        f"{option} names {quote(name)}, which is not an attribute of this audit.",
        "name it with --sensitive or --control as well.",
    )
