"""Helpers that read what the report of a search has decided."""

from fairsect.mitigation.alternatives.results import outcome_of
from fairsect.reporting.documents import Audience


def record_of(search):
    """The record that a `Tradeoff` prints."""
    return search._content(Audience.CALLER)


def outcome(search):
    """The code behind the headline."""
    return outcome_of(record_of(search))
