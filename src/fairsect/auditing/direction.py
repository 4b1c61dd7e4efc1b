"""Work out whether the positive decision is good or bad for the person.

The direction decides which side of a rate is the worse one. The user can state it with `adverse`
or `favourable`. Otherwise `infer_direction` matches the names of the columns and of their positive
values against lists of words, such as "approved" and "fraud".

A wrong direction accuses a model of failing the very group that it treats best. So a name can
confirm that the decision is good, or make the direction unknown, but it never establishes that the
decision is a harm.

`backward_models` is a related check on the data. It finds the models whose positive decision goes
against the positive label, as "approved" does against "defaulted".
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

# "assumed" is treated as favourable, and the report says so. Under "unknown", no side is worse.
DecisionDirection = Literal["adverse", "favourable", "assumed", "unknown"]
Connotation = Literal["harm", "benefit"]

# The words in the first line also match inside a longer word, as in "loandefault".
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

# A model that is merely useless is not backward. The odds of the label must differ by more than
# this ratio, even between the nearest ends of two intervals at this α.
_BACKWARD_ODDS_RATIO = 1.25
_BACKWARD_ALPHA = 0.01


@dataclass(frozen=True)
class OutcomeDirection:
    """What is known about whether a positive decision, and a positive label, are good or bad.

    Attributes:
        direction: The direction of the positive decision.
        harm_word: If the direction is unknown, the name or value that sounds like a harm.
        label: What the name of the positive label suggests, if anything.
        is_stated: Whether an option gave the direction.
        is_named_by_label: Whether `harm_word` comes from the label, because the decision's names
            suggest nothing.
    """

    direction: DecisionDirection
    harm_word: str | None
    label: Connotation | None
    is_stated: bool = False
    is_named_by_label: bool = False

    @property
    def harms(self) -> bool | None:
        """Whether the positive decision harms the person, or None if that is unknown."""
        return None if self.direction == "unknown" else self.direction == "adverse"

    @property
    def label_harms(self) -> bool | None:
        """Whether a positive label is bad for the person, or None if that is unknown.

        The label is taken to have the decision's direction, unless its name suggests the opposite.
        """
        opposite = "benefit" if self.harms else "harm"
        return None if self.label == opposite else self.harms

    def harms_under(self, metric: Metric) -> bool | None:
        """Return `label_harms` if the metric counts labels, and otherwise `harms`."""
        return self.label_harms if metric.counts_labels else self.harms


@dataclass(frozen=True)
class BackwardModel:
    """A model whose positive decision makes the positive label significantly less likely.

    `if_positive` and `if_negative` are the rates of the positive label after each decision.
    """

    model: str
    if_positive: float
    if_negative: float


def infer_direction(
    options: Mapping[str, Any], models: Iterable[str], design: Design
) -> OutcomeDirection:
    """Infer an audit's direction from the options that its caller gave and its models' names.

    A stated direction comes first, then the decision's names, and then the label's names.
    """
    if design.multiclass:  # No class is the positive one, so there is no direction to doubt.
        return OutcomeDirection("assumed", None, None)
    positive, decision_means = options.get("positive"), options.get("decision_means")
    label_words = _connotations(
        as_tuple(options.get("label")),
        options.get("label_positive") or positive,
        options.get("label_means"),
    )
    if design.labels_alone:  # The label stands in for the decision.
        decision_words = label_words | _connotations((), None, decision_means)
        label_words = {}
    else:
        decision_words = _connotations(models, positive, decision_means)

    label: Connotation | None = None
    if label_words:
        label = "harm" if "harm" in label_words else "benefit"
    if options.get("adverse"):
        return OutcomeDirection("adverse", None, label, is_stated=True)
    if options.get("favourable"):
        return OutcomeDirection("favourable", None, label, is_stated=True)
    if "harm" in decision_words:
        return OutcomeDirection("unknown", decision_words["harm"], label)
    if "benefit" in decision_words:
        return OutcomeDirection("favourable", None, label)
    if "harm" in label_words:
        return OutcomeDirection("unknown", label_words["harm"], label, is_named_by_label=True)
    return OutcomeDirection("assumed", None, label)


def infer_class_direction(
    options: ScoreOptions, column: object, positive: object
) -> OutcomeDirection:
    """Infer the direction for an estimator that predicts the `positive` class of a label `column`.

    Either name may be None if it is not known.
    """
    if options.adverse and options.favourable:
        raise FairsectError("`adverse` and `favourable` contradict each other.", "give only one.")
    if options.adverse or options.favourable:
        return OutcomeDirection("adverse" if options.adverse else "favourable", None, None)
    words = _connotations(as_tuple(column), positive, None)
    if "harm" in words:
        return OutcomeDirection("unknown", words["harm"], "harm")
    if "benefit" in words:
        return OutcomeDirection("favourable", None, "benefit")
    return OutcomeDirection("assumed", None, None)


def connotation_of(text: str) -> Connotation | None:
    """Return whether a column's name, a value or a phrase sounds like a harm or like a benefit.

    A negated benefit, such as "not hired", is a harm. A negated harm is neither.
    """
    words = split_into_words(text)
    is_negated = bool(_NEGATION.search(words))
    if _HARM.search(words):
        return None if is_negated else "harm"
    if _BENEFIT.search(words):
        return "harm" if is_negated else "benefit"
    return None


def split_into_words(name: str) -> str:
    """Return a name as lower-case words: "knocked out" for "KnockedOut" or "knocked_out_2"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).strip().lower()


def _connotations(
    columns: Iterable[object], positive: object, meaning: object
) -> dict[Connotation, str]:
    """Map each connotation of a positive outcome to the first text that suggests it.

    Args:
        columns: The names of the columns that hold the outcome.
        positive: The value or values that count as positive, if the user named any.
        meaning: The user's description of the positive outcome, if any.
    """
    values = [str(value).strip() for value in as_tuple(positive)]
    names = [str(column) for column in columns]
    if values and all(value.lower() in _NO for value in values):
        names = [f"not {name}" for name in names]
    # A value such as "Approved" says more than the name of its column, such as "risk_decision".
    informative_values = [
        value for value in values if value.lower() not in _YES | _NO and connotation_of(value)
    ]
    first_text: dict[Connotation, str] = {}
    for text in [*map(str, as_tuple(meaning)), *(informative_values or names)]:
        if connotation := connotation_of(text):
            first_text.setdefault(connotation, text)
    return first_text


def backward_models(table: Table) -> Iterator[BackwardModel]:
    """Yield the models whose positive decision makes the positive label significantly less likely.

    The rate of the positive label gets a Clopper–Pearson interval after each of the two decisions.
    The odds at the lower end after a negative decision are then compared with the odds at the upper
    end after a positive decision.
    """
    design = table.design
    if not design.labelled or design.labels_alone or design.multiclass or not table.people.any():
        return
    # To be conservative, assume that a cluster's rows are all alike. The design effect is then the
    # mean size of a cluster.
    clusters = table[CLUSTER_PEOPLE][0, :, WITH_ANY_ROW].sum() if design.cluster else None
    design_effect = max(table.people.sum() / clusters, 1) if clusters else 1
    for model in design.models:
        by_label = table.confusion(model)[:ROWS, ..., :MISSING, :MISSING].sum(axis=(1, 2))
        sums = by_label.swapaxes(-2, -1)  # Shaped (measure, decision, label).
        has_both_decisions = sums[WEIGHT].any(axis=-1).all()
        if not has_both_decisions:
            continue
        lows, highs = clopper_pearson(effective_counts(sums) / design_effect, _BACKWARD_ALPHA)
        low, high = lows[NEGATIVE, POSITIVE], highs[POSITIVE, POSITIVE]
        # This is odds(low) > ratio × odds(high), multiplied out to avoid dividing by 0.
        if low * (1 - high) > _BACKWARD_ODDS_RATIO * high * (1 - low):
            label_rates = sums[WEIGHT, :, POSITIVE] / sums[WEIGHT].sum(axis=-1)
            yield BackwardModel(model, float(label_rates[POSITIVE]), float(label_rates[NEGATIVE]))
