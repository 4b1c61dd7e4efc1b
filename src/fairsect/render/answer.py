"""A base metric in the reader's own words, or in plain ones where none were given."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from fairsect.render.blocks import Span, Words


@dataclass(frozen=True)
class KeyPoint:
    label: str
    text: str
    # Whether it is said even where there is room for only the first point.
    is_vital: bool = False

    @property
    def words(self) -> Words:
        return Span(f"{self.label}: ", "strong"), self.text


def sentence(*clauses: str) -> str:
    """The clauses that say anything, as one sentence."""
    return capitalised(", ".join(filter(None, clauses))) + "."


def ended(words: str | None) -> str:
    """A user's words, with a full stop if they lack one."""
    return words + "." * (words[-1] not in ".!?") if words else ""


def join_sentences(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


class AtConfidence(Protocol):
    """A report of any kind."""

    @property
    def confidence(self) -> float: ...


def with_confidence(data: AtConfidence) -> str:
    return f"with {100 * data.confidence:g}% confidence"


def interval_header(data: AtConfidence) -> str:
    return f"{100 * data.confidence:g}% interval"


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]
