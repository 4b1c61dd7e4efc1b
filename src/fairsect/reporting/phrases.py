"""Describe a base metric and its groups in the user's own words, or else in plain default words.

With `people="defendants"`, `decision_means="were rated high risk"` and
`label_means="were charged again"`, the false positive rate becomes "of defendants who were not
charged again, the share rated high risk".

An `Event` holds the grammatical forms of a decision or a label. `Phrases` combines the two events
with a base metric. The functions at the end make the clauses and next steps that reports share.
"""

import re
from dataclasses import dataclass, field, replace

from fairsect._core.levels import is_unknown
from fairsect._core.subgroups import NamedKey, describe
from fairsect.auditing.base_report import Provenance, UserWording
from fairsect.auditing.direction import OutcomeDirection
from fairsect.metrics.metric import Metric, Scope, Side, Topic
from fairsect.metrics.rates import SELECTION_RATE, RateMetric
from fairsect.metrics.row_metrics import ROC_AUC
from fairsect.render.answer import KeyPoint, capitalised, sentence
from fairsect.render.notation import format_count, join_words, key_conditions, subgroup_name
from fairsect.render.outline import RenderOptions

_NEGATION = re.compile(r"(?i)\b(no|not|non|never|without)\b|n\Wt\b")
# Attributes whose values can stand before the word for people, as in "Black applicants".
_DESCRIBING_ATTRIBUTE = re.compile(r"(?i).*(sex|gender|race|ethnic|religion|nationality).*")
_ADJECTIVE = re.compile(
    r"(?i)(?!(others?|yes|true|false|none|men|women|man|woman)$)[a-z][a-z -]{2,}"
)
# A whole number spelt as a float, as in a column of integers that has a missing value.
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")
_MAX_POSITIVE_VALUES = 5
# Plain words for the built-in metrics that are not rates. The placeholder is the word for people.
_PLAIN_METRICS = {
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
class Predicate:
    """Something that is said of people, such as "were approved" or "got the right decision".

    Attributes:
        words: The whole predicate or, if it is passive, the words after "were".
        is_passive: Whether "was" or "were" must come before the words.
        is_negative: Whether it has a "not". "Less often" would then make a double negative.
    """

    words: str
    is_passive: bool = False
    is_negative: bool = False

    @property
    def plural(self) -> str:
        return f"were {self.words}" if self.is_passive else self.words

    @property
    def singular(self) -> str:
        return f"was {self.words}" if self.is_passive else self.words

    @property
    def after_noun(self) -> str:
        """The form that follows "the share": "approved", or "who got the right decision"."""
        return self.words if self.is_passive else f"who {self.words}"


@dataclass(frozen=True)
class Event:
    """A positive decision or label, in the forms that sentences need.

    Attributes:
        positive: What is said of the people to whom it happened: "were approved".
        negative: What is said of everyone else: "were not approved".
        subject: The event as the subject of a sentence: "being approved".
    """

    positive: Predicate
    negative: Predicate
    subject: str

    @property
    def happened(self) -> str:
        return self.positive.plural

    def predicate(self, happened: bool) -> Predicate:
        return self.positive if happened else self.negative


def _default_event(verb: str, positive: str, negative: str) -> Event:
    return Event(Predicate(f"{verb} {positive}"), Predicate(f"{verb} {negative}"), positive)


_POSITIVE_DECISION = _default_event("got", "a positive decision", "a negative decision")
_ADVERSE_DECISION = _default_event("got", "the adverse decision", "the favourable decision")
_POSITIVE_LABEL = _default_event("had", "a positive true outcome", "a negative true outcome")
_RIGHT_DECISION = _default_event("got", "the right decision", "the wrong decision")
_MATCHING_DECISION = _default_event(
    "got", "the decision that matches their label", "the decision opposite to their label"
)


def event_from_phrase(phrase: str, kind: str) -> Event:
    """Make an `Event` of a user's phrase, such as "were given a loan" or "repaid".

    A phrase that starts with "were" has a known grammar. Any other phrase is put in quotes, because
    no program can tell "made an offer" (they were made one) from "made a claim" (they made one).

    Args:
        phrase: The value of `decision_means` or `label_means`.
        kind: "decision" or "outcome", which introduces a quoted phrase.
    """
    phrase = phrase.removesuffix(".")
    passive = re.fullmatch(r"(?is)were (?P<negation>not )?(?P<participle>.+)", phrase)
    if passive and not _NEGATION.search(passive["participle"]):
        event = _passive_event(passive["participle"])
        if passive["negation"]:
            return Event(event.negative, event.positive, f"not {event.subject}")
        return event
    has, lacks = ("got", "did not get") if kind == "decision" else ("had", "did not have")
    subject = f"the {kind} “{phrase}”"
    if _NEGATION.search(phrase):  # Avoid "did not get the decision “no offer”".
        negative = Predicate(f"{has} any {kind} other than “{phrase}”")
    else:
        negative = Predicate(f"{lacks} {subject}", is_negative=True)
    return Event(Predicate(f"{has} {subject}"), negative, subject)


def _passive_event(participle: str) -> Event:
    """Make an `Event` of words that follow "were", such as "rated high risk"."""
    return Event(
        Predicate(participle, is_passive=True),
        Predicate(f"not {participle}", is_passive=True, is_negative=True),
        f"being {participle}",
    )


@dataclass(frozen=True)
class Phrases:
    """The phrases for writing about one base metric. They are not capitalised.

    The examples below are for the false positive rate, with the words in the module's docstring.

    Attributes:
        metric: The base metric.
        words: The user's words.
        outcome_direction: Whether a positive decision and a positive label are good or bad.
        labels_alone: Whether there is no model, so that the label stands in for the decision.
        class_: For multiclass data, the class that is counted.
        multiclass: Whether the data has classes rather than a positive outcome.
        positive_label: What a positive label is in the data, as in "default = 1".
        clustered: Whether sizes count clusters, which need not be people.
        backward: Whether some model's positive decision makes the positive label less likely. A
            decision is then not named after the label, nor called right for matching it.
    """

    metric: Metric = SELECTION_RATE
    words: UserWording = field(default_factory=UserWording)
    outcome_direction: OutcomeDirection = field(
        default_factory=lambda: OutcomeDirection("assumed", None, None)
    )
    labels_alone: bool = False
    class_: str | None = None
    multiclass: bool = False
    positive_label: str = ""
    clustered: bool = False
    backward: bool = False

    @property
    def people(self) -> str:
        """As in "defendants"."""
        return self.words.people or "people"

    @property
    def units(self) -> str:
        """What a size counts: "defendants" or "clusters"."""
        return "clusters" if self.clustered else self.people

    @property
    def decision(self) -> Event:
        """The positive decision. A possible harm is never called "positive", which sounds good."""
        if self.labels_alone:
            return self.label
        if self.multiclass:
            return _passive_event(f"predicted as {self._class_name}")
        if self.words.decision_means:
            return event_from_phrase(self.words.decision_means, "decision")
        if self.backward and self.outcome_direction.is_named_by_label:
            return _passive_event("marked as positive")
        if self.outcome_direction.harm_word:
            return _passive_event(f"marked as “{self.outcome_direction.harm_word}”")
        return _ADVERSE_DECISION if self.outcome_direction.harms else _POSITIVE_DECISION

    @property
    def label(self) -> Event:
        """The positive label. One that may be a harm is named by its column and value."""
        if self.multiclass:
            return _passive_event(f"truly in {self._class_name}")
        if self.words.label_means:
            return event_from_phrase(self.words.label_means, "outcome")
        if self.labels_alone and self.words.decision_means:
            return event_from_phrase(self.words.decision_means, "outcome")
        if self.positive_label and self.outcome_direction.label_harms is not False:
            return event_from_phrase(self.positive_label, "outcome")
        return _POSITIVE_LABEL

    @property
    def condition(self) -> str:
        """What puts people in the denominator, or "" for everyone: "who were not charged again"."""
        predicate = self._denominator_predicate
        return f"who {predicate.plural}" if predicate else ""

    @property
    def among(self) -> str:
        """The people in the denominator: "defendants who were not charged again"."""
        return f"{self.people} {self.condition}" if self.condition else self.people

    @property
    def counts_a_negative(self) -> bool:
        """Whether a rate's numerator is described with a "not", as a false negative rate's is."""
        return self.metric.is_rate and self._numerator_predicate().is_negative

    def how_often(self, side: Side) -> str:
        """What a rate on this side means: "were rated high risk more often".

        A double negative is turned round, so "were not hired less often" is never written.
        """
        is_turned = self.counts_a_negative
        is_more = (side == "higher") != is_turned
        predicate = self._numerator_predicate(opposite=is_turned)
        return f"{predicate.plural} {'more' if is_more else 'less'} often"

    @property
    def share(self) -> str:
        """The metric without its denominator: "the share rated high risk"."""
        if not self.metric.is_rate:
            return self.measure
        return f"the share {self._numerator_predicate().after_noun}"

    @property
    def opposite_share(self) -> str:
        """One minus a rate: "the share not rated high risk"."""
        return f"the share {self._numerator_predicate(opposite=True).after_noun}"

    @property
    def measure(self) -> str:
        """The metric in full: "of defendants who were not charged again, the share rated…"."""
        if self.condition:
            return f"of {self.among}, {self.share}"
        if self.metric.is_rate:
            return f"the share of {self.people} {self._numerator_predicate().after_noun}"
        if column := getattr(self.metric, "column", None):
            return f"the average {column} of {self.people}"
        if self.metric.needs_rows:  # A user's function, whose name may not say what it measures.
            return f"the value of {self.metric.name}"
        if template := _PLAIN_METRICS.get(self.metric.name):
            return template.format(self.people)
        return f"the {self.metric.words} for {self.people}"

    @property
    def figure(self) -> str:
        """The metric as a noun phrase: "the share rated high risk among defendants who…"."""
        return f"{self.share} among {self.among}" if self.condition else self.measure

    @property
    def harms(self) -> bool | None:
        """Whether the positive outcome that the metric counts is a harm, or None if unknown."""
        return self.outcome_direction.harms_under(self.metric)

    @property
    def direction_clause(self) -> str:
        """A clause that says which outcome is taken as good, or "" if the metric needs none."""
        if self.multiclass or not self.metric.needs_direction:
            return ""
        event = self.label if self.metric.counts_labels else self.decision
        subject = event.subject if self.metric.is_rate else "a higher score"
        if self.harms is None:
            return f"{subject} may be good or bad, so nobody is called worse off"
        if self.metric.is_rate and event is _ADVERSE_DECISION:
            # "The adverse decision is taken as the bad outcome" would say nothing.
            return "a positive decision is taken as the bad outcome"
        return f"{subject} is taken as the {'bad' if self.harms else 'good'} outcome"

    def group(self, key: NamedKey) -> str:
        """A group as people: "Female defendants whose age is <25"."""
        adjectives, conditions = [], []
        for attribute, value in key.items():
            if _is_adjective(attribute, value):
                adjectives.append(str(value))
            else:
                conditions.append(f"{attribute} is {describe([value])}")
        people = " ".join([*adjectives, self.people])
        return f"{people} whose {join_words(conditions)}" if conditions else people

    def name(self, key: NamedKey) -> str:
        """A group's short name, for a list or a label: "Female", "F / 25" or "site = a"."""
        if len(key) > 1 or all(_is_adjective(*item) for item in key.items()):
            return subgroup_name(key)
        return key_conditions(key)

    def of(self, key: NamedKey) -> "Phrases":
        """The same phrases, with one group in place of all the people."""
        return replace(self, words=replace(self.words, people=self.group(key)))

    def count(self, number: float | None) -> str:
        """As in "224 defendants". The user's word has no known singular, so 1 is "1 person"."""
        if number == 1:
            return "1 cluster" if self.clustered else "1 person"
        return f"{format_count(number)} {self.units}"

    def denominator(self, number: float | None) -> str:
        """As in "1,795 defendants who were not charged again"."""
        predicate = self._denominator_predicate
        if predicate is None:
            return self.count(number)
        if self.clustered:
            return f"{self.count(number)} with {self.among}"
        return f"{self.count(number)} who {predicate.singular if number == 1 else predicate.plural}"

    def _numerator_predicate(self, *, opposite: bool = False) -> Predicate:
        """What sets a rate's numerator apart from the rest of its denominator, or the opposite."""
        metric = self.metric
        assert isinstance(metric, RateMetric)
        if metric.correct_outcome is not None:  # Accuracy, or the error rate.
            event = _MATCHING_DECISION if self.backward else _RIGHT_DECISION
            happened = not metric.correct_outcome
        else:
            # A cell of the confusion matrix is a pair of a label and a decision.
            label, decision = metric.numerator[0]
            numerator_decisions = {cell[1] for cell in metric.numerator}
            if any(cell[1] in numerator_decisions for cell in metric.rest):
                event, happened = self.label, bool(label)
            else:
                event, happened = self.decision, bool(decision)
        return event.predicate(happened != opposite)

    @property
    def _denominator_predicate(self) -> Predicate | None:
        """The label or the decision that everyone in a rate's denominator shares, if any."""
        if not isinstance(self.metric, RateMetric):
            return None
        labels, decisions = zip(*self.metric.numerator, *self.metric.rest, strict=True)
        if len(set(labels)) == 1:
            return self.label.predicate(bool(labels[0]))
        if len(set(decisions)) == 1:
            return self.decision.predicate(bool(decisions[0]))
        return None

    @property
    def _class_name(self) -> str:
        if self.class_ is not None:
            return f"the class “{describe([self.class_])}”"
        return "each class" if self.metric.is_distribution else "the class"


def _is_adjective(attribute: str, value: str | None) -> bool:
    """Whether a value can stand before the word for people, as in "Female applicants"."""
    if value is None or is_unknown(value):
        return False
    return bool(_DESCRIBING_ATTRIBUTE.fullmatch(attribute) and _ADJECTIVE.fullmatch(value))


def phrases_for(data: Provenance, about: Topic | Metric = SELECTION_RATE) -> Phrases:
    """The phrases for a base metric, or for any part of the report that has a base metric."""
    return Phrases(
        metric=about if isinstance(about, Metric) else about.base_metric,
        words=data.words,
        outcome_direction=data.outcome_direction,
        labels_alone=data.labels_alone,
        class_=None if isinstance(about, Metric) else about.class_,
        multiclass=bool(data.classes),
        positive_label=positive_definition(data, data.label),
        clustered=bool(data.cluster),
        backward=bool(data.backward),
    )


def positive_definition(data: Provenance, column: str | None) -> str:
    """What counts as positive in a column: "approved = yes".

    A thresholded score, such as "risk>=0.5", is defined by its name alone.
    """
    for values in data.values:
        if values.column == column:
            spellings = (_WHOLE_FLOAT.sub(r"\1", value) for value in values.positive)
            positives = list(dict.fromkeys(spellings))[:_MAX_POSITIVE_VALUES]
            if not positives and data.withheld:  # A withheld person may have a positive value.
                return f"{column} = nothing that occurs among those shown"
            return f"{column} = {join_words(positives, 'or') or 'nothing that occurs'}"
    return column or ""


def plain_title(scope: Scope, data: Provenance, *, names_model: bool) -> str:
    """A heading that describes a result's metric in plain words, without its technical name."""
    clauses = [phrases_for(data, scope).measure]
    if names_model:
        clauses.append(f"under {scope.model}")
    if scope.stratum:
        clauses.append(stratum_clause(scope))
    return capitalised(", ".join(clauses))


def stratum_clause(topic: Topic) -> str:
    """As in "where region = North", or "" if the topic has no stratum."""
    return f"where {key_conditions(topic.stratum)}" if topic.stratum else ""


def among_clause(words: Phrases) -> str:
    """As in "among defendants who were not charged again", or "" if the rate is of everyone."""
    return f"among {words.among}" if words.condition else ""


def disparity_clause(words: Phrases, key: NamedKey, side: Side) -> str:
    """State a group's gap without a cause: "Black people were approved less often than others"."""
    if words.metric.is_rate:
        return f"{words.group(key)} {words.how_often(side)} than others"
    if words.metric == ROC_AUC:
        how = "better" if side == "higher" else "less well"
        return f"the scores rank {words.group(key)} by their true outcome {how} than others"
    return f"{words.of(key).measure} is {side} than for others"


def direction_sentence(words: Phrases, options: RenderOptions) -> str:
    """Say which outcome is taken as good and, if that was inferred, how to change it."""
    if not words.direction_clause:
        return ""
    if words.harms is False and not words.outcome_direction.is_stated:
        return sentence(words.direction_clause + options.hint("if not, use --adverse"))
    return sentence(words.direction_clause)


def next_step_for_gap(data: Provenance, options: RenderOptions) -> KeyPoint:
    """The next step after finding a gap, which is to look for its cause."""
    if data.control:
        controls = join_words(data.control)
        step = f"This shows a gap with the same {controls}, not its cause. Find the cause."
    elif options.is_technical:
        step = "This shows a gap, not its cause. Find the cause (try --control)."
    else:
        step = (
            "This shows a gap, not its cause. Find the cause before relying on these decisions. "
            "Start by comparing people in like circumstances."
        )
    return KeyPoint("Next", step)


def next_step_without_gap() -> KeyPoint:
    """The next step after finding no gap. Only the reader knows how large a gap would matter."""
    return KeyPoint("Next", "If a gap of that size would matter, gather more data and audit again.")
