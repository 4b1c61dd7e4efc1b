"""An answer: a sentence, the points behind it, and the small print."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.results import Provenance
from fairsect.metrics.metric import Side
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.metrics.scope import Scope, Topic
from fairsect.render.blocks import Span, Words
from fairsect.render.wording.notation import joined, where
from fairsect.render.wording.phrases import Phrases, capitalised, phrases


@dataclass(frozen=True)
class KeyPoint:
    label: str
    text: str
    # Whether it is said even where there is room for only the first point.
    is_vital: bool = False

    @property
    def words(self) -> Words:
        return Span(f"{self.label}: ", "strong"), self.text


@dataclass(frozen=True)
class Telling:
    """How much an answer may say, and to whom."""

    # How many subgroups a list may name, and where the others are.
    most: int | None
    elsewhere: str
    # Whether the reader has a command line and knows the usual terms. A page's reader does not.
    is_technical: bool

    def listed(self, items: Sequence[str], between: str = "; ") -> str:
        """One more is no longer than the notice that it was left out."""
        if self.most is None or len(items) <= self.most + 1:
            return between.join(items)
        rest = f"and {len(items) - self.most:,} others (see {self.elsewhere})"
        return between.join([*items[: self.most], rest])

    def option(self, how: str) -> str:
        return f" ({how})" * self.is_technical


def sentence(*clauses: str) -> str:
    """The clauses that say anything, as one sentence."""
    return capitalised(", ".join(filter(None, clauses))) + "."


def ended(words: str | None) -> str:
    """A user's words, with a full stop if they lack one."""
    return words + "." * (words[-1] not in ".!?") if words else ""


def said(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


def within(topic: Topic) -> str:
    return f"where {where(topic.stratum)}" if topic.stratum else ""


def among(words: Phrases) -> str:
    return f"among {words.among}" if words.condition else ""


def stands_out(words: Phrases, key: NamedKey, side: Side) -> str:
    """An outcome, and never its cause: "Black applicants were approved less often than others"."""
    if words.metric.is_rate:
        return f"{words.group(key)} {words.how_often(side)} than others"
    if words.metric == ROC_AUC:
        how = "better" if side == "higher" else "less well"
        return f"the scores rank {words.group(key)} by their true outcome {how} than others"
    return f"{words.of(key).measure} is {side} than for others"


def stance(words: Phrases, telling: Telling) -> str:
    """Which outcome is taken as the good one, and where that is a guess, how to change it."""
    if not words.stance:
        return ""
    if words.harms is False and not words.valence.is_stated:
        return sentence(words.stance + telling.option("if not, use --adverse"))
    return sentence(words.stance)


def find_the_cause(data: Provenance, telling: Telling) -> KeyPoint:
    """What to do about a gap."""
    if data.control:
        same = f"with the same {joined(data.control)}"
        return KeyPoint("Next", f"This shows a gap {same}, not its cause. Find the cause.")
    how = "before relying on these decisions. Start by comparing people in like circumstances"
    how = "(try --control)" if telling.is_technical else how
    return KeyPoint("Next", f"This shows a gap, not its cause. Find the cause {how}.")


def without_a_gap() -> KeyPoint:
    """What to do where none was found. Only the reader knows how large a gap would matter."""
    return KeyPoint("Next", "If a gap of that size would matter, gather more data and audit again.")


def plain_title(scope: Scope, data: Provenance, *, names_model: bool) -> str:
    """A heading for one figure, without its usual name."""
    model = f"under {scope.model}" * names_model
    return sentence(phrases(data, scope).measure, model, within(scope))[:-1]


class AtConfidence(Protocol):
    """A report of any kind."""

    @property
    def confidence(self) -> float: ...


def with_confidence(data: AtConfidence) -> str:
    return f"with {100 * data.confidence:g}% confidence"


def interval_header(data: AtConfidence) -> str:
    return f"{100 * data.confidence:g}% interval"
