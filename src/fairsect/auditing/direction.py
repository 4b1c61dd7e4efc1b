"""Whether the positive decision is good or bad for the person: as stated, or as its name suggests.

Reading a harm as a benefit accuses a model of failing the very group that it treats best. So a name
can confirm that the decision is good, or leave the direction unknown, but never makes it a harm.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple
from fairsect.inference.counts import clopper_pearson, effective_counts
from fairsect.metrics.metric import Metric
from fairsect.options.declarations import ScoreOptions
from fairsect.table.design import Design
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    MISSING,
    NEGATIVE,
    POSITIVE,
    ROWS,
    WEIGHT,
    WITH_ANY_ROW,
)
from fairsect.table.sums import Table

# MERGED from auditing.direction:
# Whether the positive decision is good or bad for the person: as stated, or as its name suggests.


# "assumed" is taken as favourable, and the answer says so. Under "unknown" no side is worse.
DecisionDirection = Literal["adverse", "favourable", "assumed", "unknown"]
Connotation = Literal["harm", "benefit"]

# The first line matches inside a word too, as in "loandefault".
_HARM = re.compile(
    r"default|fraud|recid|delinq|dlq|reject|denied|churn|risk|arrest|charged? ?off|"
    r"\b(?:deny|denial|declin|refus|fail|flagged|detain|detention|block|suspen|suspic|dismiss|"
    r"terminat|attrition|evict|foreclos|bankrupt|arrears|overdue|past due|writt?e?n? ?off|"
    r"re ?offen|(?:re)?convict|violen|crim|jail|prison|incarcer|frisk|searched|penal|sanction|"
    r"revo[kc]|toxic|spam|abus|cheat|death|mortal|deceased|readmi|relaps|drop(?:ped)? ?out|"
    r"no ?show|adverse|harm|disqualif|ineligib|unqualif|unsuccess|unsuit|unfit|expel|deport|"
    r"remov|delet|taken? ?down|"
    r"turned down|knock(?:ed)? ?out|screened out|laid off|lay ?off)|"
    r"\b(?:bad|ban|banned|fired|died|dead|late|pd|dpd)\b|^(?:is )?flag$"
)
_BENEFIT = re.compile(
    r"\b(?:approv|hired?\b|accept|offer|promot|grant|shortlist|call ?back|called back|interview|"
    r"pass(?:ed)?\b|repaid|repay)"
)
_NEGATION = re.compile(r"\b(?:no(?! ?show)|not|non|never|without|didn t)\b")
_YES = frozenset(["1", "1.0", "true", "yes", "y", "t"])
_NO = frozenset(["0", "0.0", "false", "no", "n", "f"])


@dataclass(frozen=True)
class OutcomeDirection:
    """What is known of whether a positive decision, and a positive label, are good news."""

    direction: DecisionDirection
    # The name or value that sounds like a harm, where that leaves the direction unknown.
    harm_word: str | None
    label: Connotation | None
    # Whether an option gave the direction.
    is_stated: bool = False
    # Whether the `harm_word` is the label's, since the decision's own names say nothing.
    is_named_by_label: bool = False

    @property
    def harms(self) -> bool | None:
        """Whether the positive decision harms the person, or None if that is not known."""
        return None if self.direction == "unknown" else self.direction == "adverse"

    @property
    def label_harms(self) -> bool | None:
        """The same for a positive label, which follows the decision unless its name disagrees."""
        disagrees = self.label == ("benefit" if self.harms else "harm")
        return None if disagrees else self.harms

    def harms_under(self, metric: Metric) -> bool | None:
        """The same for the positive outcome that this base metric counts."""
        return self.label_harms if metric.counts_labels else self.harms


def infer_direction(
    options: Mapping[str, Any], models: Iterable[str], design: Design
) -> OutcomeDirection:
    """From an audit's options, as its caller gave them, and the names of its models."""
    if design.multiclass:  # No class is the positive one, so there is nothing to doubt.
        return OutcomeDirection("assumed", None, None)
    positive = options.get("positive")
    label = _connotations(
        as_tuple(options.get("label")),
        options.get("label_positive") or positive,
        options.get("label_means"),
    )
    decision = _connotations(models, positive, options.get("decision_means"))
    if design.labels_alone:
        decision, label = label | _connotations((), None, options.get("decision_means")), {}
    label_sounds: Connotation | None = "harm" if "harm" in label else next(iter(label), None)
    if options.get("adverse"):
        return OutcomeDirection("adverse", None, label_sounds, is_stated=True)
    if options.get("favourable"):
        return OutcomeDirection("favourable", None, label_sounds, is_stated=True)
    if "harm" in decision:
        return OutcomeDirection("unknown", decision["harm"], label_sounds)
    if "benefit" in decision:
        return OutcomeDirection("favourable", None, label_sounds)
    if "harm" in label:
        return OutcomeDirection("unknown", label["harm"], label_sounds, is_named_by_label=True)
    return OutcomeDirection("assumed", None, label_sounds)


def infer_class_direction(
    options: ScoreOptions, column: object, positive: object
) -> OutcomeDirection:
    """For a model that predicts the `positive` class of this `column`. Either may be unknown."""
    if options.adverse and options.favourable:
        raise FairsectError("`adverse` and `favourable` contradict each other.", "give only one.")
    if options.adverse or options.favourable:
        return OutcomeDirection("adverse" if options.adverse else "favourable", None, None)
    sounds = _connotations(as_tuple(column), positive, None)
    if "harm" in sounds:
        return OutcomeDirection("unknown", sounds["harm"], "harm")
    return (
        OutcomeDirection("favourable", None, "benefit")
        if sounds
        else OutcomeDirection("assumed", None, None)
    )


def split_into_words(name: str) -> str:
    """As in "knocked out" for "KnockedOut" or "knocked_out_2"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).strip().lower()


def connotation_of(words: str) -> Connotation | None:
    """How a column's name, a value or a phrase sounds. "Not hired" is a harm."""
    spaced = split_into_words(words)
    is_negated = bool(_NEGATION.search(spaced))
    if _HARM.search(spaced):
        return None if is_negated else "harm"
    if _BENEFIT.search(spaced):
        return "harm" if is_negated else "benefit"
    return None


def _connotations(
    columns: Iterable[object], positive: object, meaning: object
) -> dict[Connotation, str]:
    """Each way in which the positive outcome sounds, with the first words that sound so."""
    values = [str(value).strip() for value in as_tuple(positive)]
    names = [str(column) for column in columns]
    if values and all(value.lower() in _NO for value in values):
        names = [f"not {name}" for name in names]
    telling_values = [v for v in values if v.lower() not in _YES | _NO and connotation_of(v)]
    # A value such as "Approved" says more than the name of its column, such as "risk_decision".
    found: dict[Connotation, str] = {}
    for words in [*map(str, as_tuple(meaning)), *(telling_values or names)]:
        if connotation := connotation_of(words):
            found.setdefault(connotation, words)
    return found


@dataclass(frozen=True)
class BackwardModel:
    """A model whose positive decision makes the positive label clearly less likely."""

    model: str
    # The share with a positive label, among those with each decision.
    if_positive: float
    if_negative: float


# MERGED from auditing.backward:
# Models whose positive decision goes against the positive label, as approval does with default.


# A model that is merely useless is not backward: the odds of the label must fall by this factor,
# from one end of an interval with this chance of error to the other.
_ODDS_RATIO, _ERROR = 1.25, 0.01


def backward_models(table: Table) -> Iterator[BackwardModel]:
    """Compares Clopper and Pearson's intervals for the label's rate under the two decisions."""
    design = table.design
    if not design.labelled or design.labels_alone or design.multiclass or not table.people.any():
        return
    # The cautious reading of clusters is that each one's rows are all alike.
    clusters = table[CLUSTER_PEOPLE][0, :, WITH_ANY_ROW].sum() if design.cluster else None
    rows_each = max(table.people.sum() / clusters, 1) if clusters else 1
    for model in design.models:
        by_label = table.confusion(model)[:ROWS, ..., :MISSING, :MISSING].sum(axis=(1, 2))
        by_decision = by_label.swapaxes(-2, -1)
        if not by_decision[WEIGHT].any(axis=-1).all():
            continue
        low, high = clopper_pearson(effective_counts(by_decision) / rows_each, _ERROR)
        at_most, at_least = high[POSITIVE, POSITIVE], low[NEGATIVE, POSITIVE]
        if at_least * (1 - at_most) > _ODDS_RATIO * at_most * (1 - at_least):
            rates = by_decision[WEIGHT, :, POSITIVE] / by_decision[WEIGHT].sum(axis=-1)
            yield BackwardModel(model, float(rates[POSITIVE]), float(rates[NEGATIVE]))
