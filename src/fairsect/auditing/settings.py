"""The options that say how a table is scored, checked against that table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import as_tuple, counted, find_position
from fairsect.auditing.direction import (
    OutcomeDirection,
    backward_models,
    infer_direction,
)
from fairsect.auditing.scores import largest_subset
from fairsect.inference.evidence import Evidence
from fairsect.meta import PANEL, MetaMetric, meta_metric
from fairsect.meta.direct.subgroup_fairness import MAX_ATTRIBUTES
from fairsect.meta.names import PANEL_THRESHOLD
from fairsect.metrics.catalogue import choose_metrics, default_rates, measure, read_metrics
from fairsect.metrics.disaggregated import Disaggregated, find_reference, sensitive_subgroups
from fairsect.metrics.metric import Metric, Side
from fairsect.metrics.rates import RateMetric
from fairsect.options.declarations import CutoffOptions, ScoreOptions
from fairsect.table.design import Design
from fairsect.table.sums import Table

# MERGED from auditing.settings:
# The options that say how a table is scored, checked against that table.


class Settings(ScoreOptions):
    """The scoring options, and what they come to for one design."""

    metrics: tuple[Metric, ...]
    metas: tuple[MetaMetric, ...]
    largest_subset: int
    # What the curve of every cut-off is of. There are no such metrics unless it is asked for.
    cutoff_metrics: tuple[RateMetric, ...]
    cutoff_metas: tuple[MetaMetric, ...]
    outcome_direction: OutcomeDirection
    # Each base metric's share of the chance of a false finding (Bonferroni).
    finding_alpha: float
    # The part of that which is left to its results. With several models, comparing them takes half.
    results_alpha: float
    # The models whose decisions go against the label, so that it does not tell which are right.
    backward: frozenset[str]

    @property
    def harms(self) -> bool | None:
        """Whether the positive decision harms the person, or None if that is not known."""
        return self.outcome_direction.harms

    def worse(self, rates: Disaggregated) -> Side | None:
        metric = rates.metric
        tells_right = isinstance(metric, RateMetric) and metric.correct_outcome is not None
        if tells_right and rates.model in self.backward:
            return None
        return rates.worse(adverse=self.outcome_direction.harms_under(rates.metric))

    def for_table(self, table: Table) -> "Settings":
        """With what only the sums can show."""
        return replace(self, backward=frozenset(found.model for found in backward_models(table)))

    @property
    def every_cutoff(self) -> bool:
        return bool(self.cutoff_metrics)

    def metas_for(self, metric: Metric) -> tuple[MetaMetric, ...]:
        """The panel's threshold is 10 points of a rate, and means nothing on another scale."""
        if self.meta or metric.is_rate:
            return self.metas
        return tuple(meta for meta in self.metas if meta.name != PANEL_THRESHOLD)

    def rates(self, table: Table) -> Iterator[Disaggregated]:
        subgroups = sensitive_subgroups(table)
        for meta in self.metas:
            meta.check(subgroups)
        reference = find_reference(subgroups, self.reference) if self.reference else None
        return measure(table, self.metrics, self.min_size, reference, self.alpha)

    def evidence(self, rates: Disaggregated, n_results: int = 1) -> Evidence:
        return Evidence(rates, self.uncertainty, self.seed, self.alpha, n_results)

    def notes(self, design: Design) -> Iterator[str]:
        has_effect = any(m.has_impact_ratios for m in (*self.metrics, *self.cutoff_metrics))
        has_effect = has_effect or any(m.needs_reference for m in self.metas)
        if self.reference and not has_effect:
            yield "--reference had no effect: it needs the selection rate, or one-vs-reference."
        if self.outcome_direction.is_stated and all(
            getattr(m, "column", None) for m in self.metrics
        ):
            stated = "--adverse" if self.adverse else "--favourable"
            yield f"{stated} had no effect: it speaks of a decision, and a column's mean has none."
        if self.every_cutoff and design.control:
            yield "The curves of every cut-off are of everyone together, with nothing held equal."
        if 0 < self.largest_subset < len(design.sensitive) - 1:
            yield (
                f"Subsets of up to {counted(self.largest_subset, 'attribute')} were audited. "
                "--subsets all takes the larger ones too."
            )


def read_settings(design: Design, **given: Any) -> Settings:
    """The scoring options among `given`. With only the design, mistakes show before any reading."""
    asked = ScoreOptions.read(given)
    metas: list[MetaMetric] = []
    for each in map(meta_metric, asked.meta or PANEL):
        if each not in metas:
            metas.append(each)
    named, cutoff_metas = read_metrics(asked.metric), tuple(metas)
    cutoff_metrics = (
        _cutoff_metrics(named, design) if CutoffOptions.read(given).every_cutoff else ()
    )
    if cutoff_metrics and not design.models:
        named = tuple(each for each in named if not each.is_rate)
    metrics = choose_metrics(named, design)
    if not any(each.is_rate for each in metrics):
        if not asked.meta or cutoff_metrics:
            metas = [each for each in metas if not each.direct]
        for direct in (each for each in metas if each.direct):
            raise FairsectError(
                f"{direct.name} needs outcome probabilities, and {metrics[0].name} has none.",
                "use a meta-metric that compares values, such as mean:one-vs-mean:size.",
            )
    for each in metas:
        if each.needs_reference and not asked.reference:
            raise FairsectError(
                f"{each.name} needs a reference subgroup.",
                f"name it with {option_with('reference', 'COLUMN=VALUE')}, once for each sensitive "
                "attribute.",
            )
    _check_direction(asked, design)
    if asked.subsets == "all" and len(design.sensitive) > MAX_ATTRIBUTES:
        raise FairsectError(
            f"{option_with('subsets', 'all')} takes at most {MAX_ATTRIBUTES} sensitive attributes.",
            "use fewer.",
        )
    largest = largest_subset(len(design.sensitive), asked.subsets)
    models = model_names(design, given)
    baseline = _baseline(asked.baseline, models)
    options: dict[str, Any] = {**vars(asked), "baseline": baseline}
    # Where a score is audited as it is, setting it against the label takes the other half.
    alpha = (
        asked.alpha / 2 if design.banded and design.labelled and not design.models else asked.alpha
    )
    finding_alpha = alpha / max(len(metrics), 1)
    return Settings(
        **options,
        metrics=metrics,
        metas=tuple(metas),
        largest_subset=largest,
        cutoff_metrics=cutoff_metrics,
        cutoff_metas=cutoff_metas,
        outcome_direction=infer_direction({**given, **options}, models, design),
        backward=frozenset(),
        finding_alpha=finding_alpha,
        results_alpha=finding_alpha / 2 if len(models) > 1 else finding_alpha,
    )


def _check_direction(asked: ScoreOptions, design: Design) -> None:
    if asked.adverse and asked.favourable:
        raise FairsectError(
            f"{option_name('adverse')} and {option_name('favourable')} contradict each other.",
            "give only one.",
        )
    if design.multiclass and (asked.adverse or asked.favourable):
        stated = "adverse" if asked.adverse else "favourable"
        raise FairsectError(
            f"{option_name(stated)} speaks of the positive decision, and "
            f"{option_name('multiclass')} has none.",
            f"name the {stated} classes with {option_name('positive')}, and leave out "
            f"{option_name('multiclass')}.",
        )


def _cutoff_metrics(named: Iterable[Metric], design: Design) -> tuple[RateMetric, ...]:
    if not design.banded:
        raise FairsectError(
            "this table of sums has no sums by band of a score, which "
            f"{option_name('every_cutoff')} needs.",
            "tabulate the rows again with it.",
        )
    rates = tuple(each for each in named if isinstance(each, RateMetric)) or default_rates(design)
    for each in rates:
        each.require(replace(design, models=design.banded))
    return rates


def model_names(design: Design, given: Mapping[str, Any]) -> tuple[str, ...]:
    """A mean, or a metric of the rows, may be taken of a column that makes no decision."""
    columns = list(design.measured)
    for name in ("prediction", "score") if design.keeps_rows else ():
        columns += map(str, as_tuple(given.get(name)))
    return tuple(dict.fromkeys([*design.models, *columns]))


def _baseline(name: object, models: tuple[str, ...]) -> str | None:
    if name is None:
        return None
    baseline = models[find_position(str(name), models, "baseline model")]
    if len(models) < 2:
        raise FairsectError(
            f"there is no other model to compare with {option_with('baseline', baseline)}.",
            f"name each model with {option_name('prediction')} or {option_name('score')}.",
        )
    return baseline
