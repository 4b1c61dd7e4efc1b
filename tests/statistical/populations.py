"""Made-up populations, as tables of exact shares, and the ways in which they are sampled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

ATTRIBUTES = ["sex", "race"]
SEXES = {"Female": 0.5, "Male": 0.5}
RACES = (("White", 0.55), ("Black", 0.25), ("Hispanic", 0.14), ("Asian", 0.06))
# How each job shifts the log-odds of the outcome.
JOBS = {"clerk": -0.8, "driver": 0.0, "nurse": 0.8}
# Twelve equally common levels of merit, on the same scale.
MERITS = norm.ppf((np.arange(12) + 0.5) / 12)
# The share of people for whom the new model copies the old one.
COPIED = 0.8


@dataclass(frozen=True)
class Population:
    """People with a `score`, a `label`, and the decisions of an `old` and a `new` model.

    By default the score is calibrated, and both models are fair under every base metric.
    """

    # The chance of a positive label, and of a positive decision, for someone of middling merit.
    rate: float = 0.4
    # The sex and race of the subgroup that `harm` and `understated` are about.
    target: tuple[str, str] = ("Female", "Black")
    # The share of its good decisions that the new model turns into bad ones.
    harm: float = 0
    harmed_by_both: bool = False
    # Its true risk over its score.
    understated: float = 1
    # Whether the positive decision is the bad one.
    adverse: bool = False
    # Whether women and Black people apply for harder jobs, so that raw rates differ.
    confounded: bool = False
    races: tuple[tuple[str, float], ...] = RACES
    # The share of people who do not give their race.
    unknown: float = 0

    @property
    def target_key(self):
        return dict(zip(ATTRIBUTES, self.target, strict=True))

    @cached_property
    def cells(self):
        """A row for each kind of person, with their `share` of the population."""
        axes = {"sex": SEXES, "race": dict(self.races), "job": JOBS, "merit": MERITS}
        axes |= {"label": (0, 1), "old": (0, 1), "new": (0, 1)}
        index = pd.MultiIndex.from_product(map(list, axes.values()), names=list(axes))
        cells = index.to_frame(index=False)
        is_target = members(cells, self.target_key)
        risk = expit(logit(self.rate) + cells.merit + cells.job.map(JOBS))
        cells["score"] = risk / np.where(is_target, self.understated, 1)
        cells["share"] = (
            cells.sex.map(SEXES)
            * cells.race.map(dict(self.races))
            * self._job_shares(cells)
            * _bernoulli(cells.label, risk)
            * self._decision_shares(cells, risk, self.harm * is_target)
            / len(MERITS)
        )
        unknown = cells.assign(race=None, share=cells.share * self.unknown)
        cells = pd.concat([cells.assign(share=cells.share * (1 - self.unknown)), unknown])
        return cells[cells.share > 0].drop(columns="merit").reset_index(drop=True)

    def _job_shares(self, cells):
        lean = 0.2 * (cells.sex == "Female") + 0.1 * (cells.race == "Black") - 0.1
        return 1 / len(JOBS) - (lean * np.sign(cells.job.map(JOBS)) if self.confounded else 0)

    def _decision_shares(self, cells, risk, harm):
        """The joint chance of the two decisions, where each is positive as often as the label."""
        bad = int(self.adverse)

        def chance_after_harm(before, after):
            return (1 - harm) * (after == before) + harm * (after == bad)

        shares = 0
        for old in (0, 1):
            for new in (0, 1):
                joint = _bernoulli(old, risk) * (
                    COPIED * (new == old) + (1 - COPIED) * _bernoulli(new, risk)
                )
                if self.harmed_by_both:
                    joint *= chance_after_harm(old, cells.old)
                else:
                    joint *= cells.old == old
                shares += joint * chance_after_harm(new, cells.new)
        return shares


@dataclass(frozen=True)
class Sampling:
    """How rows are drawn. Only `hidden_refusals` changes what a correct analysis estimates."""

    people: int = 4000
    # "random" weights are log-normal. With "outcome", women with a positive label, and men with a
    # negative decision, are also sampled a third as often and weighted up.
    weights: Literal["none", "random", "outcome"] = "none"
    # Above 1, a person has a geometric number of rows with this mean, most of them alike.
    rows_per_person: float = 1
    # The fifth with the highest scores have so many rows, all alike, and the others one. Rates
    # over rows are then not the population's, but are still equal where it is fair.
    rows_of_frequent: int = 1
    # The share of labels, and half the share of decisions, that are blank at random.
    blank: float = 0
    # The share of the target subgroup's negative decisions that are blank.
    hidden_refusals: float = 0

    @property
    def options(self):
        """What tells fairsect how to read the sample."""
        options = {"count": "n"}
        if self.weights != "none":
            options["weight"] = "weight"
        if self.rows_per_person > 1 or self.rows_of_frequent > 1:
            options["cluster"] = "person"
        return options

    def draw(self, population, rng):
        """A sample, in which a row stands for `n` people."""
        cells = population.cells
        weights = np.ones(len(cells))
        if self.weights == "outcome":
            weights += 2 * np.where(cells.sex == "Female", cells.label, 1 - cells.new)
        chances = (cells.share / weights).to_numpy()
        counts = rng.multinomial(self.people, chances / chances.sum())
        cells = cells.drop(columns="share")
        if self == Sampling(self.people):
            return cells.assign(n=counts)[counts > 0].reset_index(drop=True)

        drawn = np.repeat(np.arange(len(cells)), counts)
        person = np.repeat(
            np.arange(self.people), rng.geometric(1 / self.rows_per_person, self.people)
        )
        drawn = drawn[person]
        if self.rows_per_person > 1:
            drawn = _vary_within_subgroups(drawn, cells, chances, rng)
        sample = cells.iloc[drawn].reset_index(drop=True).assign(n=1)
        if self.rows_per_person > 1:
            sample["person"] = person
        if self.rows_of_frequent > 1:
            is_frequent = sample.score > sample.score.quantile(0.8)
            sample = sample.assign(person=person, n=np.where(is_frequent, self.rows_of_frequent, 1))
        if self.weights != "none":
            sample["weight"] = weights[drawn] * rng.lognormal(0, 0.6, self.people)[person]
        return self._with_blanks(sample, population, rng)

    def _with_blanks(self, sample, population, rng):
        hidden = self.hidden_refusals * members(sample, population.target_key) * (sample.new == 0)
        chances = {"label": self.blank, "old": self.blank / 2, "new": self.blank / 2 + hidden}
        for column, chance in chances.items():
            sample[column] = sample[column].astype("Int8").mask(rng.random(len(sample)) < chance)
        return sample


def members(frame, key):
    """Which rows have all the values of a key, where None is the missing value."""
    found = np.ones(len(frame), bool)
    for column, value in key.items():
        found &= (frame[column].isna() if value is None else frame[column] == value).to_numpy(bool)
    return found


def _bernoulli(outcome, chance):
    return outcome * chance + (1 - outcome) * (1 - chance)


def _vary_within_subgroups(drawn, cells, chances, rng):
    """Draw three rows in ten again from the person's subgroup, which changes no cell's chance."""
    subgroups = cells.groupby(ATTRIBUTES, dropna=False).ngroup().to_numpy()
    drawn, is_redrawn = drawn.copy(), rng.random(len(drawn)) < 0.3
    for subgroup in np.unique(subgroups):
        rows = is_redrawn & (subgroups[drawn] == subgroup)
        within = chances * (subgroups == subgroup)
        drawn[rows] = rng.choice(len(cells), rows.sum(), p=within / within.sum())
    return drawn
