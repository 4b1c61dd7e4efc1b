"""A user's phrase, such as "given a loan" or "repaid the loan", as something said of people.

No program can tell "made an offer" (they were) from "made a claim" (they did), so the phrase goes
in quotes, which is right either way. A user who starts it with "were" has given its grammar.
"""

import re
from dataclasses import dataclass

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

    def said(self, happened: bool = True) -> str:
        return self.happened if happened else self.did_not


def passive_event(participle: str) -> Event:
    """From words that follow "were", such as "rated high risk"."""
    did_not = f"were not {participle}"
    return Event(f"were {participle}", did_not, f"being {participle}", negated=did_not)


def event_of(phrase: str, kind: str) -> Event:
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
