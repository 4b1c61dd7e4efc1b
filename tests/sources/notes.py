"""Checking what a report tells the user, without depending on the wording of its sentences."""

import re


def mentions(notes, *facts):
    """Whether some note holds all these names and figures. A figure must be a whole word."""
    patterns = [rf"(?<!\w){re.escape(str(fact))}(?!\w)" for fact in facts]
    return any(all(re.search(pattern, note) for pattern in patterns) for note in notes)
