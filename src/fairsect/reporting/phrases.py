"""A base metric in the reader's own words, or in plain ones where none were given."""

import re
from dataclasses import dataclass, field, replace

from fairsect._core.subgroups import NamedKey, describe, is_unknown
from fairsect.auditing.direction import Valence
from fairsect.auditing.results import OwnWords, Provenance
from fairsect.metrics.metric import Metric, Scope, Side, Topic
from fairsect.metrics.rates import SELECTION_RATE, Cell, RateMetric
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.render.answer import KeyPoint, sentence
from fairsect.render.notation import format_count, join_words, key_conditions, subgroup_name
from fairsect.render.outline import (
    RenderOptions,
)

# MERGED from render.wording.grammar:
# A user's phrase, such as "given a loan" or "repaid the loan", as something said of people.
#
# No program can tell "made an offer" (they were) from "made a claim" (they did), so the phrase goes
# in quotes, which is right either way. A user who starts it with "were" has given its grammar.


_NEGATION = re.compile(r"(?i)\b(no|not|non|never|without)\b|n\Wt\b")


@dataclass(frozen=True)
class Event:
    """What is said of the people to whom something happened, and of the others."""

    # As in "were approved" and "were not approved".
    happened: str
    did_not: str
    # As the subject of a sentence: "being approved".
    subject: str
    # Whichever of the first two has a "not", if one has. It is never compared with "less often".
    negated: str | None = None

    def predicate(self, happened: bool = True) -> str:
        return self.happened if happened else self.did_not


def passive_event(participle: str) -> Event:
    """From words that follow "were", such as "rated high risk"."""
    did_not = f"were not {participle}"
    return Event(f"were {participle}", did_not, f"being {participle}", negated=did_not)


def event_from_phrase(phrase: str, kind: str) -> Event:
    """The `kind`, "decision" or "outcome", introduces a phrase that goes in quotes."""
    phrase = phrase.removesuffix(".")
    if stated := re.fullmatch(r"(?is)were (not )?(.+)", phrase):
        is_negated, rest = stated.groups()
        if not _NEGATION.search(rest):
            event = passive_event(rest)
            if not is_negated:
                return event
            return Event(event.did_not, event.happened, f"not being {rest}", event.negated)
    has, lacks = ("got", "did not get") if kind == "decision" else ("had", "did not have")
    subject = f"the {kind} “{phrase}”"
    if _NEGATION.search(phrase):
        return Event(f"{has} {subject}", f"{has} any {kind} other than “{phrase}”", subject)
    return Event(f"{has} {subject}", f"{lacks} {subject}", subject, negated=f"{lacks} {subject}")


# MERGED from render.wording.phrases:
# A base metric in the reader's own words, or in plain ones where none were given.


_DECIDED = Event("got a positive decision", "got a negative decision", "a positive decision")
_HARMED = Event("got the adverse decision", "got the favourable decision", "the adverse decision")
_LABELLED = Event(
    "had a positive true outcome", "had a negative true outcome", "a positive true outcome"
)
_RIGHT = Event("got the right decision", "got the wrong decision", "the right decision")
_MATCHED = Event(
    "got the decision that matches their label",
    "got the decision opposite to their label",
    "the decision that matches the label",
)
# The attributes whose values describe a person by themselves, as in "Black applicants".
_DESCRIBING = re.compile(r"(?i).*(sex|gender|race|ethnic|religion|nationality).*")
_ADJECTIVE = re.compile(
    r"(?i)(?!(others?|yes|true|false|none|men|women|man|woman)$)[a-z][a-z -]{2,}"
)
# A whole number as a column of floats spells it, which a missing value is enough to make.
_WHOLE = re.compile(r"^(-?\d+)\.0$")
_MEANS = {
    "mean_score": "the average score of {}",
    "mean_absolute_error": "the average size of the model's error for {}",
    "mean_squared_error": "the average squared error of the model for {}",
    "brier_score": "how far the model's probabilities were from what happened to {}",
    "log_loss": "how surprised the model was by what happened to {}",
    "calibration_gap": "how far the average probability is above what happened to {}",
    "calibration_error": "how far the probabilities typically are from what happened to {}",
    "observed_over_expected": "how many times as often as expected the outcome happened to {}",
    "roc_auc": "how well the scores rank {} by their true outcome",
}


@dataclass(frozen=True)
class Phrases:
    """The parts of a sentence about one base metric. None starts with a capital."""

    metric: Metric = SELECTION_RATE
    words: OwnWords = field(default_factory=OwnWords)
    valence: Valence = field(default_factory=lambda: Valence("assumed", None, None))
    labels_alone: bool = False
    class_: str | None = None
    multiclass: bool = False
    # What a positive label is in the data, as in "default = 1".
    positive_label: str = ""
    # Whether sizes count clusters, which may be people, or sites, or anything else.
    clustered: bool = False
    # Whether some model's decisions go against the label, which then neither names nor marks them.
    backward: bool = False

    @property
    def people(self) -> str:
        """As in "defendants"."""
        return self.words.people or "people"

    @property
    def units(self) -> str:
        """What a size counts."""
        return "clusters" if self.clustered else self.people

    @property
    def decision(self) -> Event:
        """As in "were rated high risk". With no model, the label stands in for it.

        "Positive" sounds like good news, so it is never said of what may be a harm.
        """
        if self.labels_alone:
            return self.label
        if self.multiclass:
            return passive_event(f"predicted as {self._class}")
        if self.words.decision_means:
            return event_from_phrase(self.words.decision_means, "decision")
        if self.backward and self.valence.is_named_by_label:
            return passive_event("marked as positive")
        if self.valence.harm_word:
            return passive_event(f"marked as “{self.valence.harm_word}”")
        return _HARMED if self.valence.harms else _DECIDED

    @property
    def label(self) -> Event:
        """As in "were charged again"."""
        if self.multiclass:
            return passive_event(f"truly in {self._class}")
        phrase = self.words.label_means or (self.labels_alone and self.words.decision_means)
        if phrase:
            return event_from_phrase(phrase, "outcome")
        if self.positive_label and self.valence.label_harms is not False:
            return event_from_phrase(self.positive_label, "outcome")
        return _LABELLED

    @property
    def condition(self) -> str:
        """What puts people in the denominator: "who were not charged again", or nothing."""
        if not isinstance(self.metric, RateMetric):
            return ""
        shared = self._shared_by(self.metric.numerator + self.metric.rest)
        return shared and f"who {shared}"

    @property
    def among(self) -> str:
        """The denominator: "defendants who were not charged again"."""
        return f"{self.people} {self.condition}".rstrip()

    @property
    def outcome(self) -> str:
        """What is said of those in a rate's numerator: "were rated high risk"."""
        event, happened = self._counted
        return event.predicate(happened)

    @property
    def counts_a_negative(self) -> bool:
        """Whether the rate is of people of whom a "not" is said, as a false negative rate is."""
        return self.metric.is_rate and self.outcome == self._counted[0].negated

    def how_often(self, side: Side) -> str:
        """What a rate on this side means, without a double negative: "were hired less often"."""
        event, happened = self._counted
        is_more = side == "higher"
        if self.counts_a_negative:
            happened, is_more = not happened, not is_more
        return f"{event.predicate(happened)} {'more' if is_more else 'less'} often"

    @property
    def share(self) -> str:
        """The figure without its denominator: "the share rated high risk"."""
        return _share_who(self.outcome) if self.metric.is_rate else self.measure

    @property
    def opposite_share(self) -> str:
        """One minus a rate: "the share not rated high risk"."""
        event, happened = self._counted
        return _share_who(event.predicate(not happened))

    @property
    def measure(self) -> str:
        """As in "of defendants who were not charged again, the share rated high risk"."""
        if self.condition:
            return f"of {self.among}, {self.share}"
        if self.metric.is_rate:
            return self.share.replace("the share", f"the share of {self.people}", 1)
        if column := getattr(self.metric, "column", None):
            return f"the average {column} of {self.people}"
        if self.metric.needs_rows:  # A user's function, whose name may not say what it means.
            return f"the value of {self.metric.name}"
        if known := _MEANS.get(self.metric.name):
            return known.format(self.people)
        return f"the {self.metric.words} for {self.people}"

    @property
    def figure(self) -> str:
        """The same inside a sentence: "the share rated high risk among defendants who…"."""
        return f"{self.share} among {self.among}" if self.condition else self.measure

    @property
    def harms(self) -> bool | None:
        """Whether the positive outcome that the metric counts is a harm, if that is known."""
        return self.valence.harms_under(self.metric)

    @property
    def positive(self) -> str:
        """That outcome, as the subject of a sentence: "being rated high risk"."""
        if not self.metric.is_rate:
            return "a higher score"
        return (self.label if self.metric.counts_labels else self.decision).subject

    @property
    def direction_clause(self) -> str:
        """A clause on which outcome is taken as the good one, if the metric needs one."""
        if self.multiclass or not self.metric.needs_direction:
            return ""
        if self.harms is None:
            return f"{self.positive} may be good or bad, so nobody is called worse off"
        if self.metric.is_rate and self.positive == _HARMED.subject:
            return "a positive decision is taken as the bad outcome"
        return f"{self.positive} is taken as the {'bad' if self.harms else 'good'} outcome"

    def group(self, key: NamedKey) -> str:
        """As in "Female defendants whose age is <25"."""
        before = {name: value for name, value in key.items() if _describes(name, value)}
        after = [
            f"{name} is {describe([value])}" for name, value in key.items() if name not in before
        ]
        people = " ".join([*map(str, before.values()), self.people])
        return f"{people} whose {join_words(after)}" if after else people

    def name(self, key: NamedKey) -> str:
        """The same without the people, where a list or a label has said who they are."""
        is_plain = len(key) > 1 or all(_describes(*item) for item in key.items())
        return subgroup_name(key) if is_plain else key_conditions(key)

    def of(self, key: NamedKey) -> "Phrases":
        """The phrases about one group alone."""
        return replace(self, words=replace(self.words, people=self.group(key)))

    def count(self, number: float | None) -> str:
        """As in "224 defendants". The user's word has no known singular."""
        if number == 1:
            return "1 cluster" if self.clustered else "1 person"
        return f"{format_count(number)} {self.units}"

    def denominator(self, number: float | None) -> str:
        """As in "1,795 defendants who were not charged again"."""
        condition = self.condition
        if self.clustered and condition:
            return f"{self.count(number)} with {self.among}"
        if number == 1:
            condition = re.sub("^who were ", "who was ", condition)
        return f"{self.count(number)} {condition}".rstrip()

    @property
    def _counted(self) -> tuple[Event, bool]:
        """The event that sets a rate's numerator apart, and whether it happened to them."""
        metric = self.metric
        assert isinstance(metric, RateMetric)
        if metric.correct_outcome is not None:
            return _MATCHED if self.backward else _RIGHT, not metric.correct_outcome
        label, decision = metric.numerator[0]
        if {cell[1] for cell in metric.numerator} & {cell[1] for cell in metric.rest}:
            return self.label, bool(label)
        return self.decision, bool(decision)

    @property
    def _class(self) -> str:
        if self.class_ is not None:
            return f"the class “{describe([self.class_])}”"
        return "each class" if self.metric.is_distribution else "the class"

    def _shared_by(self, cells: tuple[Cell, ...]) -> str:
        for event, values in zip(
            (self.label, self.decision), zip(*cells, strict=True), strict=True
        ):
            if len(set(values)) == 1:
                return event.predicate(bool(values[0]))
        return ""


def phrases_for(data: Provenance, about: Topic | Metric = SELECTION_RATE) -> Phrases:
    """For a result, a comparison, a case or a group of this report, or for a bare metric."""
    metric, class_ = (
        (about, None) if isinstance(about, Metric) else (about.base_metric, about.class_)
    )
    return Phrases(
        metric,
        data.words,
        data.valence,
        data.labels_alone,
        class_,
        multiclass=bool(data.classes),
        positive_label=positive_definition(data, data.label),
        clustered=bool(data.cluster),
        backward=bool(data.backward),
    )


def positive_definition(data: Provenance, column: str | None) -> str:
    """As in "approved = yes". A thresholded score's name says it already."""
    for seen in data.values:
        if seen.column == column:
            values = list(dict.fromkeys(_WHOLE.sub(r"\1", value) for value in seen.positive))
            return f"{column} = {join_words(values[:5], 'or') or 'nothing that occurs'}"
    return column or ""


def _share_who(outcome: str) -> str:
    if outcome.startswith("were "):
        return f"the share {outcome.removeprefix('were ')}"
    return f"the share who {outcome}"


def _describes(attribute: str, value: str | None) -> bool:
    if value is None or is_unknown(value):
        return False
    return bool(_DESCRIBING.fullmatch(attribute) and _ADJECTIVE.fullmatch(value))


# MERGED from render.wording.answer:
# An answer: a sentence, the points behind it, and the small print.


def stratum_clause(topic: Topic) -> str:
    return f"where {key_conditions(topic.stratum)}" if topic.stratum else ""


def among_clause(words: Phrases) -> str:
    return f"among {words.among}" if words.condition else ""


def disparity_clause(words: Phrases, key: NamedKey, side: Side) -> str:
    """An outcome, and never its cause: "Black applicants were approved less often than others"."""
    if words.metric.is_rate:
        return f"{words.group(key)} {words.how_often(side)} than others"
    if words.metric == ROC_AUC:
        how = "better" if side == "higher" else "less well"
        return f"the scores rank {words.group(key)} by their true outcome {how} than others"
    return f"{words.of(key).measure} is {side} than for others"


def direction_sentence(words: Phrases, options: RenderOptions) -> str:
    """Which outcome is taken as the good one, and where that is a guess, how to change it."""
    if not words.direction_clause:
        return ""
    if words.harms is False and not words.valence.is_stated:
        return sentence(words.direction_clause + options.hint("if not, use --adverse"))
    return sentence(words.direction_clause)


def next_step_for_gap(data: Provenance, options: RenderOptions) -> KeyPoint:
    """What to do about a gap."""
    if data.control:
        same = f"with the same {join_words(data.control)}"
        return KeyPoint("Next", f"This shows a gap {same}, not its cause. Find the cause.")
    how = "before relying on these decisions. Start by comparing people in like circumstances"
    how = "(try --control)" if options.is_technical else how
    return KeyPoint("Next", f"This shows a gap, not its cause. Find the cause {how}.")


def next_step_without_gap() -> KeyPoint:
    """What to do where none was found. Only the reader knows how large a gap would matter."""
    return KeyPoint("Next", "If a gap of that size would matter, gather more data and audit again.")


def plain_title(scope: Scope, data: Provenance, *, names_model: bool) -> str:
    """A heading for one figure, without its usual name."""
    model = f"under {scope.model}" * names_model
    return sentence(phrases_for(data, scope).measure, model, stratum_clause(scope))[:-1]
