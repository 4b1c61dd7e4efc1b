"""Fit a model at each of several settings, choose one, and measure them all on other rows."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import _num_samples, column_or_1d

from fairsect._core.errors import FairsectError, FairsectWarning
from fairsect._core.subgroups import Indices
from fairsect._core.text import as_text
from fairsect.auditing.direction import infer_class_direction
from fairsect.meta import MetaMetric, meta_metric
from fairsect.meta.part import checked_number
from fairsect.mitigation.alternatives.family import (
    ModelFamily,
    Setting,
    as_code,
    features_of,
    limits_below,
)
from fairsect.mitigation.alternatives.held_out import HeldOut, Label
from fairsect.mitigation.alternatives.report import Point, Setup, Tradeoff
from fairsect.mitigation.alternatives.results import LEVELS_DOWN, RowsUsed, Trial, usual_cost
from fairsect.mitigation.base_model import positive_scores, raw_output
from fairsect.mitigation.estimator import require_attributes
from fairsect.mitigation.goal import Goal, People, binary_classes
from fairsect.mitigation.share import read_share
from fairsect.options.declarations import PAGE_HIDE_BELOW, ScoreOptions
from fairsect.sources.row_arrays import check_aligned, check_length, default_positives, take_rows

# Each setting's first fit on the choosing rows: on all of them, and on those that a record shows.
Trials = dict[Setting, tuple[Trial, Trial | None]]


def tradeoff(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    strengths: Iterable[float] | None = None,
    limits: Iterable[float] | None = None,
    at_most: float | None = None,
    cost_at_most: float | None = None,
    meta: str | MetaMetric | None = None,
    metric: str | None = None,
    selection_share: float | None = None,
    pos_label: object = None,
    reference: object = None,
    adverse: bool = False,
    favourable: bool = False,
    min_size: int = ScoreOptions.min_size,
    sample_weight: Any = None,
    test_size: float = 0.3,
    random_state: Any = 0,
    confidence: float = ScoreOptions.confidence,
    hide_below: int | None = None,
) -> Tradeoff:
    """Search for a less discriminatory alternative, and record what was tried and what it cost.

    The reporting rows are set aside first. The choice is made on a held-out part of the others.
    Each candidate is then fitted again on all of those, and set against the plain model on the
    reporting rows. A model that only levels down is never chosen, nor one whose refit clearly
    costs more than is allowed.

    Args:
        estimator: An `LGBMClassifier`, an `XGBClassifier` or one of fairsect's classifiers, alone
            or in a Pipeline. It is never altered.
        X: The features.
        y: Labels of two classes.
        sensitive_features: Each row's attributes, as for `fairsect.score`.
        strengths: Those to try, for a penalised classifier. By default, seven from 0 to 3.
        limits: The training limits to try, for a booster. By default, six below the plain
            model's score.
        at_most: Choose the most accurate model whose score is within this. If none is, there is a
            warning. Without it, the fairest within `cost_at_most` is chosen.
        cost_at_most: The accuracy that may be lost, such as 0.01 for one point. With no limit, the
            default is one point, or a tenth of the plain model's lead over a lottery if less.
        meta: The meta-metric to measure by, if not the one that is trained on. A bare booster is
            trained on it too.
        metric: The base metric, in place of the estimator's. A bare booster's is selection_rate.
        selection_share: The share that every model selects, in place of the estimator's.
        pos_label: The positive class, in place of the estimator's. Labels such as approved/denied
            need it for a booster, for a share, and for all that says who is harmed.
        reference: The reference subgroup, in place of the estimator's.
        adverse: The positive decision harms the person, which turns the impact ratios round.
        favourable: The positive decision is good for the person. Without either, that is assumed
            unless the name of y or its positive class sounds like a harm.
        min_size: Subgroups with fewer held-out people take no part in the scores.
        sample_weight: A weight for each row.
        test_size: The share of the rows to report on, and of the rest to choose on.
        random_state: Fixes which rows those are.
        confidence: The level of the intervals and verdicts.
        hide_below: Withhold the figures of subgroups of fewer people. The default is 5 in HTML and
            Markdown, else 0.

    Returns:
        Each candidate's model and measurements, with the best model, a verdict and the record.

    Raises:
        FairsectError: The estimator is of another kind, or an argument is invalid.

    Examples:
        The feature gives the label away, and half of each sex has it.

        >>> from fairsect.mitigation import FairLogisticRegression, tradeoff
        >>> X, y, sex = [[-1], [1]] * 500, [0, 1] * 500, list("FFMM") * 250
        >>> model = FairLogisticRegression(meta="max:one-vs-all")
        >>> found = tradeoff(model, X, y, sensitive_features=sex, strengths=[0], at_most=0.3)
        >>> found.best.strength, found.verdict
        (0, 'pass')
    """
    own = {"metric": metric, "selection_share": selection_share, "pos_label": pos_label}
    family = ModelFamily.of(estimator, meta, own | {"reference": reference})
    fair, settings = family.classifier, family.settings(strengths, limits)
    goal = Goal.read(fair.metric, meta or fair.meta, fair.reference)
    share = read_share(fair.selection_share)
    if at_most is not None:
        at_most = checked_number(at_most, lambda limit: limit >= 0, "at_most", "of 0 or more")
    if cost_at_most is not None:
        expected = "from 0 to below 1, such as 0.01 for one point"
        cost_at_most = checked_number(
            cost_at_most, lambda cost: 0 <= cost < 1, "cost_at_most", expected
        )
    given = {"confidence": confidence, "hide_below": hide_below, "min_size": min_size}
    options = ScoreOptions.read(given | {"adverse": adverse, "favourable": favourable})

    require_attributes(sensitive_features, "the search")
    check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
    label_name, y = getattr(y, "name", None), column_or_1d(y)
    check_length("X", _num_samples(X), len(y))
    # A penalised sweep may guess, which changes no score. It then says nothing of who is harmed.
    classes = binary_classes(y)
    may_guess = share is None and not (family.is_boosted or adverse or favourable)
    positive = goal.positive_class(classes, fair.pos_label, guess=may_guess)
    is_guessed = fair.pos_label is None and not default_positives(classes)
    outcome_direction = infer_class_direction(options, label_name, positive)
    name = label_name if isinstance(label_name, str) and label_name.strip() else "y"
    label = Label(name, as_text(positive) or "")
    rows = _Rows(X, y, People.read(sensitive_features, y == positive, sample_weight), positive)
    training, reporting = rows.split(test_size, random_state)

    trials: Trials = {}
    choosing_rows = 0
    if settings is None or len(settings) > 1:
        fitting, choosing = training.split(test_size, random_state)
        held = HeldOut(goal, choosing.people, options, label, outcome_direction, share is not None)
        trials = _trials(family, settings, at_most, fitting, choosing, held)
        settings, choosing_rows = settings or tuple(trials), len(choosing.y)

    held = HeldOut(
        goal, reporting.people, options, label, outcome_direction, share is not None, is_guessed
    )
    fit = partial(_point, family, trials, training, reporting, held)
    with warnings.catch_warnings(record=True, action="always") as caught:
        plain = fit(family.plain, None)
        points = [plain if each == family.plain else fit(each, plain) for each in settings]
    # Each fit says much the same.
    for message, category in dict.fromkeys((str(each.message), each.category) for each in caught):
        warnings.warn(message, category, stacklevel=2)
    if at_most is None and cost_at_most is None:
        cost_at_most = usual_cost(
            plain.trial, float(training.people.shares @ training.people.positive)
        )
    features, sensitive_in_features = features_of(plain.model, X, rows.people)
    setup = Setup(
        estimator=as_code(family.estimator),
        features=features,
        sensitive_in_features=sensitive_in_features,
        metric=goal.metrics[0].name if len(goal.metrics) == 1 else fair.metric,
        selection_share=share,
        rows=RowsUsed(len(training.y), choosing_rows, len(reporting.y)),
        random_state=int(random_state) if isinstance(random_state, Integral) else None,
    )
    measured = f"{goal.meta.name} of {fair.metric}"
    found = Tradeoff(tuple(points), measured, at_most, positive, plain, cost_at_most, setup, held)
    if at_most is not None and found.best is None:
        kind = "training limit" if family.is_boosted else "strength"
        cost = "" if cost_at_most is None else f", at a cost of at most {cost_at_most:g}"
        message = f"No {kind} brought {measured} down to {at_most:g} on the held-out rows{cost}."
        if LEVELS_DOWN & set(found._standings.values()):
            message += " Models that get there by making people worse off do not count."
        warnings.warn(message, FairsectWarning, stacklevel=2)
    return found


@dataclass(frozen=True, eq=False)
class _Rows:
    X: Any
    y: NDArray[Any]
    people: People
    positive: Any

    def take(self, rows: Indices) -> "_Rows":
        return _Rows(take_rows(self.X, rows), self.y[rows], self.people.take(rows), self.positive)

    def split(self, test_size: float, random_state: Any) -> tuple["_Rows", "_Rows"]:
        options = {"test_size": test_size, "random_state": random_state, "stratify": self.y}
        try:
            kept, held_out = train_test_split(np.arange(len(self.y)), **options)
        except ValueError as error:
            raise FairsectError(
                f"the rows cannot be split: {error}",
                "give a test_size such as 0.3, and enough rows of both classes.",
            ) from None
        return self.take(kept), self.take(held_out)

    def decided_by(self, model: Any) -> NDArray[np.bool_]:
        return np.asarray(model.predict(self.X) == self.positive)


def _trials(
    family: ModelFamily,
    settings: tuple[Setting, ...] | None,
    at_most: float | None,
    fitting: _Rows,
    choosing: _Rows,
    held: HeldOut,
) -> Trials:
    """The plain model's first. With no `settings`, a booster's limits follow from its score."""

    def decisions(setting: Setting) -> NDArray[np.bool_]:
        with warnings.catch_warnings():
            # The final fits give these again.
            warnings.simplefilter("ignore", FairsectWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            return choosing.decided_by(family.fitted(setting, fitting.X, fitting.y, fitting.people))

    plain = decisions(family.plain)
    if settings is None:
        trained_on = replace(held.goal, meta=meta_metric(family.classifier.meta))
        score = replace(held, goal=trained_on).trial(plain).score
        settings = limits_below(score, at_most if trained_on == held.goal else None)
    others = (each for each in settings if each != family.plain)
    decided = {family.plain: plain} | {setting: decisions(setting) for setting in others}
    shown = held.trials_shown(list(decided.values()), held.withheld_below(PAGE_HIDE_BELOW))
    whole = (held.trial(selected, plain) for selected in decided.values())
    both = zip(whole, shown, strict=True)
    return dict(zip(decided, both, strict=True))


def _point(
    family: ModelFamily,
    trials: Trials,
    training: _Rows,
    reporting: _Rows,
    held: HeldOut,
    setting: Setting,
    plain: Point | None,
) -> Point:
    model = family.fitted(setting, training.X, training.y, training.people)
    decisions, output = reporting.decided_by(model), raw_output(model, reporting.X)
    scores = positive_scores(model, output, model.classes_, reporting.positive)
    before = None if plain is None else plain.decided
    figures = held.figures(decisions, scores, before, probabilities=hasattr(model, "predict_proba"))
    trained = getattr(family.classifier_in(model), "fairness_", None)
    missed = (trained.missed_limit, trained.missed_share) if trained else ()
    choosing, choosing_shown = trials.get(setting, (None, None))
    return Point(
        name=family.name(setting),
        strength=None if family.is_boosted else setting,
        limit=setting if family.is_boosted else None,
        model=model,
        choosing=choosing,
        choosing_shown=choosing_shown,
        notes=() if figures["decides_nothing"] else tuple(filter(None, missed)),
        limit_met=trained.limit_met if trained else None,
        **figures,
    )
