"""A kind of scenario for each command, and the trial of one sample."""

import zlib
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar

import numpy as np

from statistical import claims, commands, contradictions, regression
from statistical.claims import Claim
from statistical.populations import ATTRIBUTES, Population, Sampling, members
from statistical.truth import GROUP_LOSES_AT_MOST, ZERO, breaks, outcomes, true_rates

# One sample in so many goes through a file and the command line. A check always does.
COMMAND_LINE_EVERY = 10


class Fault(Enum):
    FALSE_FINDING = "false findings"
    MISSED_HARM = "missed harms"
    ABOVE_GAP_ALLOWED = "above gap_allowed"
    FALSE_PASS = "false passes"
    CONTRADICTION = "contradictions"


@dataclass(frozen=True)
class Scenario:
    """A planted truth, a way to sample it, and the options that a user would give."""

    command: ClassVar[str]

    name: str
    population: Population = field(default_factory=Population)
    sampling: Sampling = field(default_factory=Sampling)
    options: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.command}: {self.name}"

    def sample(self, seed):
        rng = np.random.default_rng([seed, zlib.crc32(str(self).encode())])
        return self.sampling.draw(self.population, rng)

    def answer(self, sample, seed):
        by_file = self.command == "check" or seed % COMMAND_LINE_EVERY == 0
        run = commands.from_command_line if by_file else commands.from_python
        return run(self.command, sample, self.all_options)

    def trial(self, seed):
        """For each fault that this sample could show, a list of what went wrong."""
        sample = self.sample(seed)
        answer = self.answer(sample, seed)
        claimed = list(self.claims(answer))
        faults = {
            Fault.FALSE_FINDING: [claim.source for claim in claimed if not claim.is_true],
            Fault.CONTRADICTION: [*contradictions.in_any(answer), *self.contradictions(answer)],
        }
        if (regression_finds := self.regression_finds_harm(sample)) is not None:
            is_found = any(claim.is_true and self.reveals_harm(claim) for claim in claimed)
            is_missed = regression_finds and not is_found
            faults[Fault.MISSED_HARM] = ["only the regression finds it"] if is_missed else []
        return faults | self.false_assurances(answer)

    @property
    def all_options(self):
        model = {"score": "score"} if "score" in self.options else {"prediction": "new"}
        direction = {"adverse" if self.population.adverse else "favourable": True}
        given = {"sensitive": ATTRIBUTES, "label": "label"} | model | direction | self.options
        return {name: value for name, value in given.items() if value} | self.sampling.options

    def claims(self, answer):
        raise NotImplementedError

    def contradictions(self, answer):
        raise NotImplementedError

    def false_assurances(self, answer):
        """The faults of an answer that rules out something true, as `trial` returns them."""
        return {}

    def reveals_harm(self, claim):
        """Whether it names the target subgroup, or its sex or race."""
        return bool(claim.key) and claim.key.items() <= self.population.target_key.items()

    def regression_finds_harm(self, sample):
        """At the level of someone who tries every group under each of the audit's base metrics.

        It is None where there is no harm to find, or no regression that would look for it.
        """
        population, is_adjusted = self.population, "control" in self.options
        tests = self._groups * (3 if self.all_options.get("label") else 1)
        if population.understated != 1:
            outcome, side = outcomes(sample, "score", "calibration_gap"), "lower"
        elif population.harm:
            outcome, side = outcomes(sample, "new", "selection_rate"), self._worse
        else:
            return None
        key = population.target_key
        return regression.finds_gap(sample, outcome, key, side, tests=tests, adjusted=is_adjusted)

    @property
    def _groups(self):
        """By sex, by race and by both."""
        return 3 * len(self.population.races) + 2

    @property
    def _worse(self):
        return "higher" if self.population.adverse else "lower"


class Audit(Scenario):
    command = "audit"

    def claims(self, answer):
        return claims.of_audit(answer.json, self.population)

    def contradictions(self, answer):
        return contradictions.in_audit(answer)

    def reveals_harm(self, claim):
        """Understated scores also lower a selection rate, which does not tell the user why."""
        is_of_the_cause = self.population.understated == 1 or "miscalibrated" in claim.source
        return is_of_the_cause and super().reveals_harm(claim)

    def false_assurances(self, answer):
        gaps = claims.gaps_allowed(answer.json, self.population)
        above = [metric for metric, allowed, true_gap in gaps if true_gap > allowed + ZERO]
        return {Fault.ABOVE_GAP_ALLOWED: above}


class Comparison(Audit):
    """An audit of both models. The harm is that the new one is less fair than the old."""

    @property
    def all_options(self):
        return super().all_options | {"prediction": ["old", "new"]}

    def claims(self, answer):
        yield from super().claims(answer)
        if contradictions.prefers_a_model(answer):
            yield Claim("a model is preferred", self._models_differ)

    def reveals_harm(self, claim):
        if claim.source.startswith("subgroup_changes"):
            return super().reveals_harm(claim)
        return claim.source.startswith("clearly_fairer")

    def regression_finds_harm(self, sample):
        if not self._models_differ:
            return None
        new, old = (outcomes(sample, model, "selection_rate") for model in ("new", "old"))
        key, tests = self.population.target_key, 3 * self._groups
        return regression.finds_gap(sample, new - old, key, self._worse, tests=tests)

    @property
    def _models_differ(self):
        return self.population.harm > 0 and not self.population.harmed_by_both


class Search(Scenario):
    command = "search"

    def claims(self, answer):
        return claims.of_search(answer.json, self.population)

    def contradictions(self, answer):
        return contradictions.in_search(answer)


@dataclass(frozen=True)
class Check(Scenario):
    command = "check"

    rule: dict = field(default_factory=dict)

    @property
    def all_options(self):
        return super().all_options | {"rule": [self.rule | {"rationale": "A planted truth."}]}

    def claims(self, answer):
        return claims.of_check(answer.json, self.population, [self.rule])

    def contradictions(self, answer):
        return contradictions.in_check(answer)

    def reveals_harm(self, claim):
        return claim.source == "fail"

    def false_assurances(self, answer):
        if not breaks(self.population, self.rule):
            return {}
        return {Fault.FALSE_PASS: ["pass"] if answer.json["verdict"] == "pass" else []}

    def regression_finds_harm(self, sample):
        """Whether the target subgroup alone clearly breaks the rule."""
        rule, key = self.rule, self.population.target_key
        if not breaks(self.population, rule):
            return None
        if rule["metric"] == "observed_over_expected":
            sample, tests = sample[members(sample, key)], self._groups
            excess = sample.label.astype(float) - rule["each_between"][1] * sample.score
            return regression.finds_mean_above_zero(sample, excess, tests=tests)
        if rule.get("meta") != "max:one-vs-mean" and "worse_by_at_most" not in rule:
            return None
        # The limit is on the gap to the overall rate, of which the subgroup is a part.
        shares = true_rates(self.population, metric=rule["metric"]).subgroups
        limit = rule.get("at_most", rule.get("group_loses_at_most", GROUP_LOSES_AT_MOST))
        beyond = limit / shares.share[~members(shares, key)].sum()
        new, old = (outcomes(sample, model, rule["metric"]) for model in ("new", "old"))
        options = {"tests": self._groups, "beyond": beyond, "adjusted": "pooled" in rule}
        return all(
            regression.finds_gap(sample, outcome, key, self._worse, **options)
            for outcome in ([new] if "at_most" in rule else [new, new - old])
        )


class Hiring(Scenario):
    command = "hiring"

    @property
    def all_options(self):
        columns = {"sex": "sex", "race": "race", "prediction": "new"}
        return columns | self.options | self.sampling.options

    def claims(self, answer):
        yield from claims.of_hiring(answer.json, self.population)
        if contradictions.says_adverse_impact(answer):
            rates = true_rates(self.population, adjusted="job" in self.options)
            yield Claim("the headline", rates.differ)

    def contradictions(self, answer):
        return contradictions.in_hiring(answer)

    def regression_finds_harm(self, sample):
        """The rule sets each category against whichever is highest, so every pair is a test."""
        if not self.population.harm:
            return None
        outcome, key = outcomes(sample, "new", "selection_rate"), self.population.target_key
        subgroups = 2 * len(self.population.races)
        options = {"tests": subgroups * (subgroups - 1) // 2, "adjusted": "job" in self.options}
        return regression.finds_gap(sample, outcome, key, "lower", **options)
