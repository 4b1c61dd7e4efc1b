"""Which of several models to choose, going by the differences that are clear of chance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import permutations, product
from typing import Literal

from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison
from fairsect.analyses.scores.findings import calibration_by_model
from fairsect.auditing.results import Result, Subgroup
from fairsect.meta.names import MOST_STABLE_META
from fairsect.reporting.findings import (
    FourFifthsStatus,
    adversely_affected,
    clear_findings,
    four_fifths_status,
    worst_first,
)

# A model is nearly constant beside another that gives its rarer decision this many times as often.
_NEARLY_CONSTANT = 10


@dataclass(frozen=True)
class Edge:
    """One model scores `fairer` `than` another, under one base metric and meta-metric."""

    comparison: ModelComparison
    meta: str
    fairer: str
    than: str
    # Some subgroup clearly loses and none clearly gains, so it is no reason to choose.
    levels_down: bool = False
    # Short of that, the fairer model gives almost everyone one decision: no reason either.
    is_nearly_constant: bool = False

    @property
    def is_advantage(self) -> bool:
        return not (self.levels_down or self.is_nearly_constant)

    @property
    def needs_direction(self) -> bool:
        """Whether it levels down only if the decision goes one way, which is not known."""
        return self.levels_down and bool(self.comparison.may_level_down)


class ChoiceKind(Enum):
    NOTHING_TO_RANK = auto()
    UNTESTED = auto()
    # The others give everyone the same decision.
    ONLY_ONE_DECIDES = auto()
    # One model has a clear advantage over each of the others, and none has one over it.
    ONE = auto()
    # The data does not separate the models of the shortlist.
    ANY = auto()
    ACCURACY_OR_FAIRNESS = auto()
    ONE_MEASURE_OR_ANOTHER = auto()


@dataclass(frozen=True)
class ModelChoice:
    """A `model`, perhaps a `rival`, and the edge that speaks for each.

    A rival without an edge meets the 80% rule, which the model breaches.
    """

    kind: ChoiceKind
    model: str = ""
    edge: Edge | None = None
    rival: str = ""
    rivals_edge: Edge | None = None
    # The models that stay in the running where none is ahead, the most accurate first.
    shortlist: tuple[str, ...] = ()

    @property
    def offered(self) -> list[str]:
        """The models that the answer leaves the reader to use."""
        return [*self.shortlist, *filter(None, (self.model, self.rival))]


@dataclass(frozen=True)
class CalibrationConflict:
    """One model's score is the better `calibrated`, and the decisions speak for its `rival`.

    The rival is ahead in parity, with an `edge` or else by the 80% rule, or only in accuracy.
    """

    calibrated: str
    rival: str
    ahead_in: Literal["parity", "accuracy"]
    edge: Edge | None = None


@dataclass(frozen=True)
class AgainstBaseline:
    """Where one model is clearly less fair than the baseline, and where clearly fairer."""

    model: str
    worse: Edge | None
    better: Edge | None
    # Whether it gives everyone the same decision.
    is_constant: bool

    @property
    def is_step_back(self) -> bool:
        """A gap that widens only because some people gain is none."""
        return self.worse is not None and not self.worse.levels_down

    @property
    def is_step_forward(self) -> bool:
        return self.better is not None and self.better.is_advantage and not self.is_constant


class _Advantages:
    """The reasons to prefer one model to another.

    Noise is none, nor is levelling down, nor is giving almost everyone the same decision.
    """

    def __init__(self, audit: ComparisonAudit) -> None:
        self.more_accurate = set(_leads_in_accuracy(audit.comparisons[0]))
        self.edges: dict[tuple[str, str], Edge] = {}
        # The models that would be fairer than another, if they were not nearly constant.
        self.nearly_constant: list[tuple[str, str]] = []
        for edge in edges_in(audit.comparisons):
            if edge.is_advantage:
                self.edges.setdefault((edge.fairer, edge.than), edge)
            elif edge.is_nearly_constant:
                self.nearly_constant.append((edge.fairer, edge.than))
        standings = rule_standings(audit.results)
        meeting, breaching = (
            [model for model, standing in standings.items() if standing == wanted]
            for wanted in ("met", "breach")
        )
        of_selection = [topic for topic in audit.comparisons if topic.base_metric.has_impact_ratios]
        self._meets_rule = set(product(meeting, breaching)) - _levelled_down(of_selection)
        for comparison in of_selection:
            trivially = self._meets_rule & _nearly_constant(comparison)
            self._meets_rule -= trivially
            self.nearly_constant += sorted(trivially)

    def is_fairer(self, model: str, than: str) -> bool:
        return (model, than) in self.edges or (model, than) in self._meets_rule

    def has_any(self, model: str, than: str) -> bool:
        return (model, than) in self.more_accurate or self.is_fairer(model, than)


def advised_meta(audit: ComparisonAudit, comparison: ModelComparison) -> str:
    """The score that the advice rests on, which the table and the chart of models show."""
    grounds: list[Edge | None] = []
    if comparison.stratum:
        return _usual_meta(comparison)
    if conflict := calibration_conflict(audit):
        grounds = [conflict.edge]
    elif comparison.baseline:
        for other in against_baseline(audit, comparison.baseline):
            grounds += [other.worse, other.better]
    else:
        choice = choose(audit)
        grounds = [choice.edge, choice.rivals_edge]
    metas = (edge.meta for edge in grounds if edge and edge.comparison is comparison)
    return next(metas, _usual_meta(comparison))


def _usual_meta(comparison: ModelComparison) -> str:
    return (
        MOST_STABLE_META
        if MOST_STABLE_META in comparison.winners
        else next(iter(comparison.winners))
    )


def results_in(audit: ComparisonAudit, comparison: ModelComparison) -> dict[str, Result]:
    return {each.model: each for each in audit.results if each.topic_key == comparison.topic_key}


def rule_standings(results: Sequence[Result]) -> dict[str, FourFifthsStatus]:
    """Each model's standing under the 80% rule, if the selection rate was audited."""
    return {each.model: standing for each in results if (standing := four_fifths_status(each))}


def edges_in(comparisons: Sequence[ModelComparison]) -> list[Edge]:
    """The clear leads. The advantages come first, and the usual score before the others."""
    edges = []
    for comparison in comparisons:
        levelled = _levelled_down([comparison])
        nearly_constant = _nearly_constant(comparison) - levelled
        for lead in comparison.clearly_fairer:
            pair = lead.fairer, lead.than
            edges.append(
                Edge(comparison, lead.meta, *pair, pair in levelled, pair in nearly_constant)
            )
    return sorted(
        edges,
        key=lambda edge: (
            edge.levels_down,
            edge.is_nearly_constant,
            edge.meta != _usual_meta(edge.comparison),
        ),
    )


def _levelled_down(comparisons: Sequence[ModelComparison]) -> set[tuple[str, str]]:
    leads = (
        lead for topic in comparisons for lead in (*topic.levelled_down, *topic.may_level_down)
    )
    return {(lead.model, lead.than) for lead in leads}


def _nearly_constant(comparison: ModelComparison) -> set[tuple[str, str]]:
    """Each model that gives almost everyone one decision, with a model that does not.

    That narrows most gaps by itself. One that is rightly the more accurate has earned its lead.
    """
    if comparison.class_ is not None or not comparison.base_metric.reads_decisions:
        return set()
    rarer = {
        model: min(share, 1 - share)
        for model, share in comparison.share_selected.items()
        if share is not None and model not in comparison.constant
    }
    pairs = {(a, b) for a, b in permutations(rarer, 2) if _NEARLY_CONSTANT * rarer[a] < rarer[b]}
    return pairs.difference(_leads_in_accuracy(comparison))


def nearly_constant_leads(audit: ComparisonAudit) -> list[tuple[str, str]]:
    """Each model whose lead in fairness over another is set aside for that."""
    return _Advantages(audit).nearly_constant


def incomplete_models(audit: ComparisonAudit) -> list[str]:
    return list(dict.fromkeys(model for topic in audit.comparisons for model in topic.incomplete))


def is_untested(audit: ComparisonAudit) -> bool:
    tested = (topic for topic in audit.comparisons if not topic.incomplete)
    return not any(
        difference.interval for comparison in tested for difference in comparison.differences
    )


def _leads_in_accuracy(comparison: ModelComparison) -> list[tuple[str, str]]:
    leads = comparison.clearly_more_accurate or ()
    misleading = set(comparison.accurate_by_missing_more)
    return [(lead.model, lead.than) for lead in leads if lead not in misleading]


def choose(audit: ComparisonAudit) -> ModelChoice:
    """A model that none clearly beats in accuracy or fairness, or else what the choice turns on."""
    comparisons, first = audit.comparisons, audit.comparisons[0]
    scored = [m for m in _models(audit) if any(_has_score(m, each) for each in comparisons)]
    if len(scored) < 2:
        return ModelChoice(ChoiceKind.NOTHING_TO_RANK)
    models = [model for model in scored if model not in first.constant]
    if len(models) < 2:
        kind = ChoiceKind.ONLY_ONE_DECIDES if models else ChoiceKind.NOTHING_TO_RANK
        return ModelChoice(kind, next(iter(models), ""))
    if is_untested(audit):
        return ModelChoice(ChoiceKind.UNTESTED)
    models.sort(key=lambda model: -(first.accuracy.get(model) or 0))
    advantages = _Advantages(audit)
    unbeaten = [m for m in models if not any(advantages.has_any(other, m) for other in models)]
    if not unbeaten:
        return _trade_off(models, advantages)
    shortlist = [m for m in models if not any(advantages.has_any(best, m) for best in unbeaten)]
    if len(shortlist) > 1:
        return ModelChoice(ChoiceKind.ANY, shortlist=tuple(shortlist))
    edges = (advantages.edges.get((shortlist[0], other)) for other in models)
    return ModelChoice(ChoiceKind.ONE, shortlist[0], next(filter(None, edges), None))


def _trade_off(models: Sequence[str], advantages: _Advantages) -> ModelChoice:
    """The most accurate model that has an advantage over a fairer rival."""
    # Of several rivals, one that is itself clearly less fair than some model is the last resort.
    rivals = sorted(models, key=lambda m: any(advantages.is_fairer(other, m) for other in models))
    for model, rival in product(models, rivals):
        if not advantages.is_fairer(rival, model):
            continue
        rivals_edge = advantages.edges.get((rival, model))
        if edge := advantages.edges.get((model, rival)):
            return ModelChoice(ChoiceKind.ONE_MEASURE_OR_ANOTHER, model, edge, rival, rivals_edge)
        if (model, rival) in advantages.more_accurate:
            return ModelChoice(ChoiceKind.ACCURACY_OR_FAIRNESS, model, None, rival, rivals_edge)
    return ModelChoice(ChoiceKind.ANY, shortlist=tuple(models))


def calibration_conflict(audit: ComparisonAudit) -> CalibrationConflict | None:
    """Where base rates differ, no model can have both calibration and parity, so neither wins.

    It is looked for around the baseline, or the models that the decisions alone would offer.
    """
    first, by_model = audit.comparisons[0], calibration_by_model(audit)
    if len(by_model) < 2 or not first.base_metric.is_rate or is_untested(audit):
        return None
    in_question = [first.baseline] if first.baseline else choose(audit).offered
    models = [
        model for model in _models(audit) if model in by_model and model not in first.constant
    ]
    pairs = [
        (calibrated, rival)
        for calibrated, rival in permutations(models, 2)
        if calibrated in in_question or rival in in_question
        if by_model[calibrated].is_better_than(by_model[rival])
    ]
    pairs.sort(key=lambda pair: pair[1] not in in_question)
    advantages, edges = _Advantages(audit), edges_in(audit.comparisons)
    for calibrated, rival in pairs:
        edge = next((e for e in edges if (e.fairer, e.than) == (rival, calibrated)), None)
        if edge or advantages.is_fairer(rival, calibrated):
            return CalibrationConflict(calibrated, rival, "parity", edge)
    for calibrated, rival in pairs:
        if in_question == [rival] and (rival, calibrated) in advantages.more_accurate:
            return CalibrationConflict(calibrated, rival, "accuracy")
    return None


def less_accurate_than(model: str, audit: ComparisonAudit) -> list[str]:
    """The models that it clearly beats in accuracy."""
    return [than for ahead, than in _leads_in_accuracy(audit.comparisons[0]) if ahead == model]


def possible_lead(comparison: ModelComparison, meta: str, models: Sequence[str]) -> float | None:
    """By how much another model's score could be lower than that of one of these `models`.

    It is None unless the difference of every such pair has an interval.
    """
    others = set(comparison.accuracy) - {*comparison.constant, *comparison.unscored}
    bounds: dict[tuple[str, str], float] = {}
    for difference in comparison.differences:
        if difference.meta == meta and difference.interval:
            bounds[difference.model, difference.baseline] = difference.interval[1]
            bounds[difference.baseline, difference.model] = -difference.interval[0]
    pairs = [(model, other) for model, other in product(models, others) if model != other]
    if not pairs or not all(pair in bounds for pair in pairs):
        return None
    return max(bounds[pair] for pair in pairs)


def against_baseline(audit: ComparisonAudit, baseline: str) -> list[AgainstBaseline]:
    """A step back comes first."""
    first: dict[tuple[str, str], Edge] = {}
    for edge in edges_in(audit.comparisons):
        first.setdefault((edge.fairer, edge.than), edge)
    constant = audit.comparisons[0].constant
    others = (
        AgainstBaseline(
            model, first.get((baseline, model)), first.get((model, baseline)), model in constant
        )
        for model in _models(audit)
        if model != baseline
    )
    return sorted(
        others, key=lambda other: (not other.is_step_back, not other.worse, not other.better)
    )


def has_clear_losers(model: str, audit: ComparisonAudit) -> bool:
    """Whether some subgroup is clearly worse off under it than under the baseline."""
    changes = (pair for comparison in audit.comparisons for pair in comparison.subgroup_changes)
    return any(pair.lost for pair in changes if pair.model == model)


def clearly_behind(result: Result) -> list[Subgroup]:
    """The subgroups that are clearly on the worse side, the furthest out first."""
    if result.worse is None:
        return []
    keys = [key for finding in clear_findings(result) for key in (finding.key, *finding.also)]
    keys += [subgroup.key for subgroup in adversely_affected(result.subgroups)]
    return [subgroup for subgroup in worst_first(result) if subgroup.key in keys]


def strata_by_pair(audit: ComparisonAudit) -> Counter[tuple[str, str]]:
    """For a model and one that is clearly fairer, in how many strata that is so."""
    edges = edges_in(audit.comparisons)
    strata = dict.fromkeys((e.than, e.fairer, tuple(e.comparison.stratum.values())) for e in edges)
    return Counter((worse, fairer) for worse, fairer, _ in strata)


def tempting_by_loss(audit: ComparisonAudit, offered: Sequence[str] = ()) -> list[Edge]:
    """The levelling down that a reader could take for a reason, once for each model.

    That is a lead over a model that is `offered` or is the baseline, or a clear lead of an offered
    model. A lead that is not clear can tempt only where the table of models shows it.
    """
    first = audit.comparisons[0]
    meta = advised_meta(audit, first)
    tabled = (
        Edge(first, meta, lead.model, lead.than, levels_down=True)
        for lead in (*first.levelled_down, *first.may_level_down)
        if meta in lead.metas and (first.baseline or lead.model in first.winners[meta])
    )
    clear = [edge for edge in edges_in(audit.comparisons) if edge.levels_down]
    in_question = [first.baseline] if first.baseline else offered
    tempting = [edge for edge in (*clear, *tabled) if edge.than in in_question]
    tempting += [edge for edge in clear if edge.fairer in offered]
    by_model: dict[str, Edge] = {}
    for edge in tempting:
        if edge.fairer not in first.constant:
            by_model.setdefault(edge.fairer, edge)
    return list(by_model.values())


def _models(audit: ComparisonAudit) -> list[str]:
    return list(dict.fromkeys(model for each in audit.comparisons for model in each.accuracy))


def _has_score(model: str, comparison: ModelComparison) -> bool:
    return model in comparison.accuracy and model not in comparison.unscored


def compares_models(audit: ComparisonAudit) -> bool:
    """Whether the audit is about which model to choose. Strata are compared one by one only."""
    return bool(audit.comparisons) and not audit.control


def is_about_calibration(audit: ComparisonAudit) -> bool:
    """Then no model is chosen for its small gaps, which one that is wrong for everyone has too."""
    metrics = [result.base_metric for result in audit.results]
    is_of_points = any(check.by_score for check in audit.score_checks or ())
    is_asked = is_of_points or any(metric.is_calibration for metric in metrics)
    return is_asked and not any(metric.is_rate for metric in metrics)


def shares_metric_with_other_models(result: Result, audit: ComparisonAudit) -> bool:
    """Whether other models have this base metric too, so that a sentence must name the model."""
    return any(result.metric == comparison.metric for comparison in audit.comparisons)
