"""A meta-metric with no plain name goes by its description, if that fits inside a sentence."""

import pytest

from fairsect.metrics.rates import SELECTION_RATE
from fairsect.reporting.sentences import measure_named


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ("The Gini index of the rates.", "the Gini index of the rates"),
        ("An average of the gaps over 0.1.", "an average of the gaps over 0.1"),
        ("OWA of the gaps.", "the score called mine"),
        ("Measures the spread.", "the score called mine"),
        ("The spread. It is 0 at parity.", "the score called mine"),
        ("", "the score called mine"),
    ],
)
def test_only_a_noun_phrase_stands_in_for_a_name(description, name):
    assert measure_named("mine", SELECTION_RATE, description).name == name
