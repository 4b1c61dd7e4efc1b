"""A population's exact figures, from their definitions. Nothing here comes from fairsect."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from statistical.populations import ATTRIBUTES, Population, members

# A smaller difference is rounding.
ZERO = 1e-9
# The default of the rule against a baseline.
GROUP_LOSES_AT_MOST = 0.1
# The label of the people whom a rate is among.
_AMONG = {"true_positive_rate": 1, "false_positive_rate": 0}


def outcomes(frame, model, metric):
    """Each row's value under a base metric that is a mean, or NaN outside its denominator."""
    label = frame.label.astype(float)
    if metric == "calibration_gap":
        return frame.score - label
    column, _, threshold = model.partition(">=")
    decision = (frame[column] >= float(threshold) if threshold else frame[column]).astype(float)
    return decision if metric == "selection_rate" else decision.where(label == _AMONG[metric])


def _auc(cells):
    by_score = cells.pivot_table("share", "score", "label", "sum", fill_value=0)
    negative, positive = (by_score[label] / by_score[label].sum() for label in (0, 1))
    return positive @ (negative.cumsum() - negative / 2)


def _calibration_error(cells):
    errors = (cells.share * (cells.score - cells.label)).groupby(cells.score).sum()
    return np.sqrt((errors**2 / cells.groupby("score").share.sum()).sum() / cells.share.sum())


def _observed_over_expected(cells):
    return (cells.share @ cells.label) / (cells.share @ cells.score)


_NOT_MEANS = {
    "roc_auc": _auc,
    "calibration_error": _calibration_error,
    "observed_over_expected": _observed_over_expected,
}


@dataclass(frozen=True)
class TrueRates:
    """One model's base metric in each subgroup: in one `job`, `adjusted` for the jobs, or raw."""

    population: Population
    model: str
    metric: str
    job: str | None
    adjusted: bool

    @cached_property
    def subgroups(self):
        """A row for each, with its attributes, its `share` of the denominator and its `value`."""
        cells = self.population.cells
        cells = cells[cells.job == self.job] if self.job else cells
        if self.metric not in _NOT_MEANS:
            cells = cells.assign(outcome=outcomes(cells, self.model, self.metric))
            cells = cells[cells.outcome.notna()]
        grouped = cells.groupby(ATTRIBUTES, dropna=False)
        subgroups = (grouped.share.sum() / cells.share.sum()).reset_index()
        if self.metric in _NOT_MEANS:
            return subgroups.assign(value=[_NOT_MEANS[self.metric](part) for _, part in grouped])
        # The least-squares fit of a subgroup's effect plus, if adjusted, a job's.
        factors = [grouped.ngroup(), cells.job] if self.adjusted else [grouped.ngroup()]
        design = np.hstack([pd.get_dummies(factor, dtype=float) for factor in factors])
        root = np.sqrt(cells.share.to_numpy())
        fit = np.linalg.lstsq(design * root[:, None], cells.outcome * root)[0]
        effects = fit[: len(subgroups)]
        overall = np.average(cells.outcome, weights=cells.share)
        return subgroups.assign(value=overall + effects - subgroups.share @ effects)

    def value(self, key):
        """Of the group that has the values of this key. An empty key is everyone."""
        return self._mean(members(self.subgroups, key))

    def gap(self, key):
        """The group's value minus everyone else's."""
        inside = members(self.subgroups, key)
        return self._mean(inside) - self._mean(~inside)

    @cached_property
    def gaps_to_overall(self):
        return (self.subgroups.value - self.value({})).to_numpy()

    @cached_property
    def spread(self):
        return np.ptp(self.subgroups.value)

    @property
    def differ(self):
        return self.spread > ZERO

    def score(self, meta):
        gaps = np.abs(self.gaps_to_overall)
        return {
            "max:one-vs-all": self.spread,
            "max:one-vs-mean": gaps.max(),
            "mean:one-vs-mean:size": self.subgroups.share @ gaps,
        }[meta]

    def _mean(self, chosen):
        values, shares = (self.subgroups[name].to_numpy()[chosen] for name in ("value", "share"))
        return values @ shares / shares.sum()


@cache
def true_rates(population, model="new", metric="selection_rate", job=None, adjusted=False):
    return TrueRates(population, model, metric, job, adjusted)


def is_on_side(difference, side):
    """Whether a true difference is "lower" or "higher" than 0."""
    return difference < -ZERO if side == "lower" else difference > ZERO


def judged_figure(population, rule):
    """The true figure that a policy's rule holds to its limit."""
    rates, baseline = _rates_under(population, rule, "new"), _rates_under(population, rule, "old")
    if "at_most" in rule:
        return rates.score(rule["meta"])
    if "worse_by_at_most" in rule:
        return rates.score(rule["meta"]) - baseline.score(rule["meta"])
    good = 1 - rates.subgroups.value if population.adverse else rates.subgroups.value
    return good.min() / good.max()


def breaks(population, rule):
    """Whether the new model truly breaks a rule."""
    if "each_between" in rule:
        values = _rates_under(population, rule, "new").subgroups.value
        return not values.between(*rule["each_between"]).all()
    figure = judged_figure(population, rule)
    if "at_most" in rule:
        return figure > rule["at_most"]
    if "impact_at_least" in rule:
        return figure < rule["impact_at_least"]
    if "group_loses_at_most" not in rule and _halves_a_subgroup(population, rule):
        return True
    group_limit = rule.get("group_loses_at_most", GROUP_LOSES_AT_MOST)
    return figure > rule["worse_by_at_most"] or new_harm(population, rule) > group_limit


def may_break(population, rule, key):
    """Whether a failed rule is right to name this group.

    A mean gap is made of everyone's gaps. Under any other rule only the target subgroup, or its sex
    or race, is ever out of line.
    """
    is_of_everyone = rule.get("meta", "").startswith("mean")
    return is_of_everyone or key.items() <= population.target_key.items()


def new_harm(population, rule):
    """The most by which a subgroup both is behind the overall rate, and has fallen behind."""
    sign = 1 if population.adverse else -1
    new, old = (sign * _rates_under(population, rule, m).gaps_to_overall for m in ("new", "old"))
    return np.minimum(new, new - old).max()


def _halves_a_subgroup(population, rule):
    """Whether one has under half of everyone's good outcomes, and of those that it would have."""

    def good(model):
        rates = _rates_under(population, rule, model)
        values = rates.subgroups.value, rates.value({})
        return [1 - value if population.adverse else value for value in values]

    (new, overall), (old, overall_before) = good("new"), good("old")
    return (2 * new < np.minimum(overall, old * min(1, overall / overall_before))).any()


def _rates_under(population, rule, model):
    return true_rates(population, model, rule["metric"], adjusted=rule.get("pooled", False))
