"""Resolve the options that say how a table is scored, and check them against its design.

`read_settings` needs only the table's design, so a mistake in the options is reported before any
rows are read. It turns names into base metrics and meta-metrics, infers the direction of the
decision, and divides the significance level α among the base metrics.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import as_tuple, counted, find_position
from fairsect.auditing.direction import (
    BackwardModel,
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


class Settings(ScoreOptions):
    """The scoring options as the user gave them, and what they resolve to for one design.

    Attributes:
        metrics: The base metrics.
        metas: The meta-metrics.
        largest_subset: The size of the largest proper subsets of the attributes to audit.
        cutoff_metrics: The base metrics to trace over every cut-off. It is empty unless that
            analysis was requested.
        cutoff_metas: The meta-metrics for that analysis.
        outcome_direction: Whether a positive decision and a positive label are good or bad.
        finding_alpha: Each base metric's Bonferroni share of α.
        results_alpha: The part of `finding_alpha` for that metric's results. With several models
            it is half, and the other half goes to comparing the models.
        backward: The models whose decisions go against the label, or None until `for_table` has
            looked for them.
    """

    metrics: tuple[Metric, ...]
    metas: tuple[MetaMetric, ...]
    largest_subset: int
    cutoff_metrics: tuple[RateMetric, ...]
    cutoff_metas: tuple[MetaMetric, ...]
    outcome_direction: OutcomeDirection
    finding_alpha: float
    results_alpha: float
    backward: tuple[BackwardModel, ...] | None

    @property
    def harms(self) -> bool | None:
        """Whether the positive decision harms the person, or None if that is unknown."""
        return self.outcome_direction.harms

    @property
    def every_cutoff(self) -> bool:
        """Whether the analysis of every cut-off was requested."""
        return bool(self.cutoff_metrics)

    def for_table(self, table: Table) -> Self:
        """Return the settings with `backward`, which depends on the table's sums."""
        return replace(self, backward=tuple(backward_models(table)))

    def worse(self, rates: Disaggregated) -> Side | None:
        """Return the side of these rates that is worse for a person, or None if neither is."""
        metric = rates.metric
        # If a model goes against the label, agreeing with the label does not mean being right.
        measures_errors = isinstance(metric, RateMetric) and metric.correct_outcome is not None
        if measures_errors and any(model.model == rates.model for model in self.backward or ()):
            return None
        return rates.worse(adverse=self.outcome_direction.harms_under(metric))

    def metas_for(self, metric: Metric) -> tuple[MetaMetric, ...]:
        """Return the meta-metrics for one base metric.

        The default panel has a threshold of 10 percentage points, which is left out for a metric
        that is not a rate.
        """
        if self.meta or metric.is_rate:
            return self.metas
        return tuple(meta for meta in self.metas if meta.name != PANEL_THRESHOLD)

    def rates(self, table: Table) -> Iterator[Disaggregated]:
        """Measure the subgroups, once for each model, base metric, stratum and class."""
        subgroups = sensitive_subgroups(table)
        for meta in self.metas:
            meta.check(subgroups)
        reference = find_reference(subgroups, self.reference) if self.reference else None
        return measure(table, self.metrics, self.min_size, reference, self.alpha)

    def evidence(self, rates: Disaggregated, n_results: int = 1) -> Evidence:
        """Return the inference for these rates, with subgroup tests corrected for `n_results`."""
        return Evidence(rates, self.uncertainty, self.seed, self.alpha, n_results)

    def notes(self, design: Design) -> Iterator[str]:
        """Yield a note on each option that had no effect, or less effect than a user may expect."""
        has_ratios = any(m.has_impact_ratios for m in (*self.metrics, *self.cutoff_metrics))
        uses_reference = has_ratios or any(meta.needs_reference for meta in self.metas)
        if self.reference and not uses_reference:
            yield "--reference had no effect: it needs the selection rate, or one-vs-reference."
        are_column_means = all(getattr(metric, "column", None) for metric in self.metrics)
        if self.outcome_direction.is_stated and are_column_means:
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
    """Resolve the scoring options among `given`, or raise `FairsectError` if they do not fit."""
    options = ScoreOptions.read(given)
    requested_metas = _distinct_metas(options)
    named_metrics = read_metrics(options.metric)
    cutoff_metrics: tuple[RateMetric, ...] = ()
    if CutoffOptions.read(given).every_cutoff:
        cutoff_metrics = _cutoff_metrics(named_metrics, design)
    if cutoff_metrics and not design.models:
        # With no decisions, the named rates exist only along the curves.
        named_metrics = tuple(metric for metric in named_metrics if not metric.is_rate)
    metrics = choose_metrics(named_metrics, design)

    metas = requested_metas
    has_rates = any(metric.is_rate for metric in metrics)
    if not has_rates and (not options.meta or cutoff_metrics):
        # A direct meta-metric needs rates. Drop it if it is a default, or is meant for the curves.
        metas = tuple(meta for meta in metas if not meta.direct)
    _check_metas(metas, metrics, options)
    _check_direction(options, design)
    if options.subsets == "all" and len(design.sensitive) > MAX_ATTRIBUTES:
        raise FairsectError(
            f"{option_with('subsets', 'all')} takes at most {MAX_ATTRIBUTES} sensitive attributes.",
            "use fewer.",
        )

    models = model_names(design, given)
    values: dict[str, Any] = {**vars(options), "baseline": _baseline(options.baseline, models)}
    # If only scores are audited, half of α goes to checking them against the label.
    audits_only_scores = design.banded and design.labelled and not design.models
    alpha = options.alpha / 2 if audits_only_scores else options.alpha
    finding_alpha = alpha / max(len(metrics), 1)
    return Settings(
        **values,
        metrics=metrics,
        metas=metas,
        largest_subset=largest_subset(len(design.sensitive), options.subsets),
        cutoff_metrics=cutoff_metrics,
        cutoff_metas=requested_metas,
        outcome_direction=infer_direction({**given, **values}, models, design),
        backward=None,
        finding_alpha=finding_alpha,
        results_alpha=finding_alpha / 2 if len(models) > 1 else finding_alpha,
    )


def model_names(design: Design, given: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the name of every model, including columns that make no decision.

    Such a column can still have a mean, or a metric that is computed from the rows.
    """
    names = [*design.models, *design.measured]
    if design.keeps_rows:
        for option in ("prediction", "score"):
            names.extend(map(str, as_tuple(given.get(option))))
    return tuple(dict.fromkeys(names))


def _distinct_metas(options: ScoreOptions) -> tuple[MetaMetric, ...]:
    """Return the requested meta-metrics without repeats, or else the default panel."""
    metas: list[MetaMetric] = []
    for meta in map(meta_metric, options.meta or PANEL):
        if meta not in metas:
            metas.append(meta)
    return tuple(metas)


def _cutoff_metrics(named: Iterable[Metric], design: Design) -> tuple[RateMetric, ...]:
    """Return the rates to trace over every cut-off: those named, or else the default rates."""
    if not design.banded:
        raise FairsectError(
            "this table of sums has no sums by band of a score, which "
            f"{option_name('every_cutoff')} needs.",
            "tabulate the rows again with it.",
        )
    rates = tuple(metric for metric in named if isinstance(metric, RateMetric))
    rates = rates or default_rates(design)
    for rate in rates:
        rate.require(replace(design, models=design.banded))
    return rates


def _check_metas(
    metas: tuple[MetaMetric, ...], metrics: tuple[Metric, ...], options: ScoreOptions
) -> None:
    """Refuse a meta-metric that needs rates, or a reference subgroup, if there is none."""
    direct = [meta for meta in metas if meta.direct]
    if direct and not any(metric.is_rate for metric in metrics):
        raise FairsectError(
            f"{direct[0].name} needs outcome probabilities, and {metrics[0].name} has none.",
            "use a meta-metric that compares values, such as mean:one-vs-mean:size.",
        )
    for meta in metas:
        if meta.needs_reference and not options.reference:
            raise FairsectError(
                f"{meta.name} needs a reference subgroup.",
                f"name it with {option_with('reference', 'COLUMN=VALUE')}, once for each sensitive "
                "attribute.",
            )


def _check_direction(options: ScoreOptions, design: Design) -> None:
    """Refuse a contradictory direction, or any direction for multiclass data."""
    if options.adverse and options.favourable:
        raise FairsectError(
            f"{option_name('adverse')} and {option_name('favourable')} contradict each other.",
            "give only one.",
        )
    if design.multiclass and (options.adverse or options.favourable):
        stated = "adverse" if options.adverse else "favourable"
        raise FairsectError(
            f"{option_name(stated)} speaks of the positive decision, and "
            f"{option_name('multiclass')} has none.",
            f"name the {stated} classes with {option_name('positive')}, and leave out "
            f"{option_name('multiclass')}.",
        )


def _baseline(name: object, models: tuple[str, ...]) -> str | None:
    """Return the model that the `baseline` option names, or None if the option was not given."""
    if name is None:
        return None
    baseline = models[find_position(str(name), models, "baseline model")]
    if len(models) < 2:
        raise FairsectError(
            f"there is no other model to compare with {option_with('baseline', baseline)}.",
            f"name each model with {option_name('prediction')} or {option_name('score')}.",
        )
    return baseline
