"""The answer that opens a report, and helpers for writing its sentences.

An analysis decides its conclusion as data, words it once as an `Answer`, and shows that as a card.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fairsect.render.blocks import Block, Bullets, Card, Paragraph, Span, Tone, Words


@dataclass(frozen=True)
class KeyPoint:
    """One labelled bullet of an answer, such as "How sure: This is more than chance."."""

    label: str
    text: str
    # Whether a compact summary, which drops most points after the first, must keep this one.
    is_vital: bool = False

    @property
    def words(self) -> Words:
        return Span(f"{self.label}: ", "strong"), self.text


@dataclass(frozen=True)
class Answer:
    """A conclusion in words. Every string is made of finished sentences.

    Attributes:
        headline: The conclusion, in one sentence.
        points: The evidence for it, its limits, and what to do next.
        small_print: Definitions and assumptions, shown last and in a lighter style.
        tone: How the card is marked, or None for a neutral one.
    """

    headline: str
    points: Sequence[KeyPoint] = ()
    small_print: str = ""
    tone: Tone | None = None

    def card(self) -> Card:
        blocks: list[Block] = []
        if self.points:
            blocks.append(Bullets([point.words for point in self.points]))
        if self.small_print:
            blocks.append(Paragraph(Span(self.small_print, "soft")))
        return Card(self.headline, blocks, self.tone)


def sentence(*clauses: str) -> str:
    """Join the non-empty clauses with commas, into a capitalised sentence with a full stop."""
    return capitalised(", ".join(filter(None, clauses))) + "."


def capitalised(text: str) -> str:
    """Upper-case the first letter only. `str.capitalize` would lower-case users' names."""
    return text[:1].upper() + text[1:]


def with_full_stop(text: str | None) -> str:
    """A user's own text as a sentence, or "" if they gave none."""
    if not text:
        return ""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def join_sentences(sentences: Iterable[str]) -> str:
    """Join the non-empty sentences into one paragraph."""
    return " ".join(filter(None, sentences))


class HasConfidence(Protocol):
    """Any report that has a confidence level, such as 0.95."""

    @property
    def confidence(self) -> float: ...


def with_confidence(report: HasConfidence) -> str:
    """The phrase "with 95% confidence", at the report's level."""
    return f"with {100 * report.confidence:g}% confidence"


def interval_header(report: HasConfidence) -> str:
    """The column header "95% interval", at the report's level."""
    return f"{100 * report.confidence:g}% interval"
