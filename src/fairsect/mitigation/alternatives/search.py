"""`tradeoff`: a grid search over one fairness setting, with a nested hold-out split.

    all rows ─┬─ training ─┬─ fitting     each setting's first fit
              │            └─ choosing    ranks the first fits
              └─ reporting                measures the final fits

Each setting is fitted twice: on the fitting rows for the choice, and then on all the training rows
for the report. The reporting rows play no part in the ranking, so their figures are not inflated
by it. With only one setting there is nothing to rank, and the first fit is skipped.
"""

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
    default_limits,
    features_of,
)
from fairsect.mitigation.alternatives.held_out import HeldOut, Label
from fairsect.mitigation.alternatives.report import Point, Setup, Tradeoff
from fairsect.mitigation.alternatives.results import LEVELS_DOWN, RowsUsed, Trial, default_cost
from fairsect.mitigation.base_model import positive_scores, raw_output
from fairsect.mitigation.estimator import require_attributes
from fairsect.mitigation.goal import Goal, People, binary_classes, non_negative, read_share
from fairsect.options.declarations import PAGE_HIDE_BELOW, ScoreOptions
from fairsect.sources.row_arrays import check_aligned, check_length, default_positives, take_rows

# For each setting, its trial on all the choosing rows, and its trial without their small subgroups.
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
    Each candidate is then refitted on all of those, and compared with the plain model on the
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
            warning. Without it, the fairest within `cost_at_most` is chosen, going by the estimate
            of each model's true score.
        cost_at_most: The accuracy that may be lost, such as 0.01 for one point. With no limit, the
            default is one point, or a tenth of the plain model's lead over chance if that is less.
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
        >>> result = tradeoff(model, X, y, sensitive_features=sex, strengths=[0], at_most=0.3)
        >>> result.best.strength, result.verdict
        (0, 'pass')
    """
    overrides = {
        "metric": metric,
        "selection_share": selection_share,
        "pos_label": pos_label,
        "reference": reference,
    }
    family = ModelFamily.of(estimator, meta, overrides)
    classifier = family.classifier
    settings = family.settings(strengths, limits)
    goal = Goal.read(classifier.metric, meta or classifier.meta, classifier.reference)
    share = read_share(classifier.selection_share)
    if at_most is not None:
        at_most = non_negative(at_most, "at_most")
    if cost_at_most is not None:
        expected = "from 0 to below 1, such as 0.01 for one point"
        cost_at_most = checked_number(
            cost_at_most, lambda cost: 0 <= cost < 1, "cost_at_most", expected
        )
    options = ScoreOptions.read(
        {
            "confidence": confidence,
            "hide_below": hide_below,
            "min_size": min_size,
            "adverse": adverse,
            "favourable": favourable,
        }
    )

    require_attributes(sensitive_features, "the search")
    check_aligned(sensitive_features, X=X, y=y, sample_weight=sample_weight)
    y_name = getattr(y, "name", None)
    y = column_or_1d(y)
    check_length("X", _num_samples(X), len(y))
    classes = binary_classes(y)
    # A sweep of strengths may guess the positive class where the guess changes no score. The result
    # then says nothing about who is harmed.
    may_guess = share is None and not (family.is_boosted or adverse or favourable)
    positive = goal.positive_class(classes, classifier.pos_label, guess=may_guess)
    is_guessed = classifier.pos_label is None and not default_positives(classes)
    outcome_direction = infer_class_direction(options, y_name, positive)
    has_name = isinstance(y_name, str) and y_name.strip()
    label = Label(str(y_name) if has_name else "y", as_text(positive) or "")
    rows = _Rows(X, y, People.read(sensitive_features, y == positive, sample_weight), positive)
    training, reporting = rows.split(test_size, random_state)

    trials: Trials = {}
    n_choosing_rows = 0
    if settings is None or len(settings) > 1:
        fitting, choosing = training.split(test_size, random_state)
        held_out = HeldOut(
            goal, choosing.people, options, label, outcome_direction, share is not None
        )
        trials = _run_trials(family, settings, at_most, fitting, choosing, held_out)
        settings = settings or tuple(trials)
        n_choosing_rows = len(choosing.y)

    held_out = HeldOut(
        goal, reporting.people, options, label, outcome_direction, share is not None, is_guessed
    )
    fit_point = partial(_fit_point, family, trials, training, reporting, held_out)
    with warnings.catch_warnings(record=True, action="always") as caught:
        plain = fit_point(family.plain, None)
        points = tuple(
            plain if setting == family.plain else fit_point(setting, plain) for setting in settings
        )
    # The fits tend to repeat each other's warnings, so each distinct warning is given once.
    distinct = dict.fromkeys((str(warning.message), warning.category) for warning in caught)
    for message, category in distinct:
        warnings.warn(message, category, stacklevel=2)

    if at_most is None and cost_at_most is None:
        base_rate = float(training.people.shares @ training.people.positive)
        cost_at_most = default_cost(plain.trial, base_rate)
    features, sensitive_in_features = features_of(plain.model, X, rows.people)
    setup = Setup(
        estimator=as_code(family.estimator),
        features=features,
        sensitive_in_features=sensitive_in_features,
        metric=goal.metrics[0].name if len(goal.metrics) == 1 else classifier.metric,
        selection_share=share,
        rows=RowsUsed(len(training.y), n_choosing_rows, len(reporting.y)),
        random_state=int(random_state) if isinstance(random_state, Integral) else None,
    )
    measured = f"{goal.meta.name} of {classifier.metric}"
    result = Tradeoff(points, measured, at_most, positive, plain, cost_at_most, setup, held_out)
    if at_most is not None and result.best is None:
        _warn_that_none_qualified(result, "training limit" if family.is_boosted else "strength")
    return result


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows of the data, with the label of the `positive` class."""

    X: Any
    y: NDArray[Any]
    people: People
    positive: Any

    def take(self, rows: Indices) -> "_Rows":
        return _Rows(take_rows(self.X, rows), self.y[rows], self.people.take(rows), self.positive)

    def split(self, test_size: float, random_state: Any) -> tuple["_Rows", "_Rows"]:
        """Split at random, stratified by label, into rows to train on and rows to hold out."""
        try:
            training, held_out = train_test_split(
                np.arange(len(self.y)),
                test_size=test_size,
                random_state=random_state,
                stratify=self.y,
            )
        except ValueError as error:
            raise FairsectError(
                f"the rows cannot be split: {error}",
                "give a test_size such as 0.3, and enough rows of both classes.",
            ) from None
        return self.take(training), self.take(held_out)

    def decisions_of(self, model: Any) -> NDArray[np.bool_]:
        """Return where the model predicts the positive class."""
        return np.asarray(model.predict(self.X) == self.positive)


def _run_trials(
    family: ModelFamily,
    settings: tuple[Setting, ...] | None,
    at_most: float | None,
    fitting: _Rows,
    choosing: _Rows,
    held_out: HeldOut,
) -> Trials:
    """Fit each setting on the fitting rows, and measure it on the choosing rows.

    The plain model comes first. If `settings` is None, a booster's training limits are derived from
    the plain model's score.
    """

    def fit_and_decide(setting: Setting) -> NDArray[np.bool_]:
        with warnings.catch_warnings():
            # The final fits will give these warnings.
            warnings.simplefilter("ignore", FairsectWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            return choosing.decisions_of(family.fit(setting, fitting.X, fitting.y, fitting.people))

    plain = fit_and_decide(family.plain)
    if settings is None:
        # Training limits are in the units of the meta-metric that is trained on. The user's limit
        # is a guide to them only if it is on that same meta-metric.
        training_goal = replace(held_out.goal, meta=meta_metric(family.classifier.meta))
        plain_score = replace(held_out, goal=training_goal).trial(plain).score
        settings = default_limits(plain_score, at_most if training_goal == held_out.goal else None)

    decisions = {family.plain: plain}
    for setting in settings:
        if setting != family.plain:
            decisions[setting] = fit_and_decide(setting)
    publishable = held_out.publishable_trials(
        list(decisions.values()), held_out.withheld_below(PAGE_HIDE_BELOW)
    )
    return {
        setting: (held_out.trial(decisions[setting], plain), publishable_trial)
        for setting, publishable_trial in zip(decisions, publishable, strict=True)
    }


def _fit_point(
    family: ModelFamily,
    trials: Trials,
    training: _Rows,
    reporting: _Rows,
    held_out: HeldOut,
    setting: Setting,
    plain: Point | None,
) -> Point:
    """Fit one setting on all the training rows, and measure it on the reporting rows."""
    model = family.fit(setting, training.X, training.y, training.people)
    decisions = reporting.decisions_of(model)
    output = raw_output(model, reporting.X)
    figures = held_out.figures(
        decisions,
        positive_scores(model, output, model.classes_, reporting.positive),
        plain=None if plain is None else plain.row_decisions,
        scores_are_probabilities=hasattr(model, "predict_proba"),
    )

    fairness = getattr(family.classifier_in(model), "fairness_", None)
    notes: tuple[str, ...] = ()
    # For a constant model, the record says that it is constant, which explains any miss.
    if fairness and not figures["decides_nothing"]:
        notes = tuple(note for note in (fairness.missed_limit, fairness.missed_share) if note)
    choosing, choosing_shown = trials.get(setting, (None, None))
    return Point(
        name=family.name(setting),
        strength=None if family.is_boosted else setting,
        limit=setting if family.is_boosted else None,
        model=model,
        choosing=choosing,
        choosing_shown=choosing_shown,
        notes=notes,
        limit_met=fairness.limit_met if fairness else None,
        **figures,
    )


def _warn_that_none_qualified(result: Tradeoff, setting_name: str) -> None:
    target = f"{result.measured} down to {result.at_most:g} on the held-out rows"
    if result.cost_at_most is not None:
        target += f", at a cost of at most {result.cost_at_most:g}"
    message = f"No {setting_name} brought {target}."
    if any(point.standing in LEVELS_DOWN for point in result.points):
        message += " Models that get there by making people worse off do not count."
    warnings.warn(message, FairsectWarning, stacklevel=3)
