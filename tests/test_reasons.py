"""Reason codes."""

import pickle

import pytest

from fairsect._core.reasons import Why


def test_a_reason_is_recognised_by_its_code_and_not_by_its_text():
    reason = Why.TOO_FEW_CLUSTERS(least=10)
    assert "10" in reason
    assert Why.TOO_FEW_CLUSTERS.explains(reason)
    assert not Why.SHARED_CLUSTERS.explains(reason)
    assert not Why.TOO_FEW_CLUSTERS.explains(str(reason))


def test_no_two_codes_share_a_text():
    """Enum would silently make the second code an alias of the first."""
    assert list(Why.__members__) == [code.name for code in Why]


# The texts by which estimators that were pickled with 0.2.0 or 0.3.0 refer to these codes.
STORED_TEXTS = {
    "NOBODY": "nobody{among}",
    "NO_WEIGHT": "a total weight of 0",
    "TOO_SMALL": "fewer than {people}{among}",
    "WITHHELD": "too few people to show",
    "ALL_LEFT_OUT": "every row left out",
    "NO_LABELS": "no labels to judge by",
    "FUNCTION_FAILED": "no value ({error})",
    "NOT_FINITE": "no finite value",
    "NO_SHARED_STRATUM": "no stratum in common with the subgroups that are compared",
    "NOT_ADJUSTED": "no adjusted figure",
    "ONE_SUBGROUP": "there is only one subgroup, and a comparison needs two",
    "TOO_FEW_SUBGROUPS": "fewer than two subgroups take part: the others have {causes}",
    "SELECTIVE_LABELS": "{only} people with a {decision} decision have labels",
    "NO_REFERENCE": "the reference subgroup takes no part here",
    "NO_GAP_WEIGHED": "no gap has any weight",
    "NO_PROBABILITIES": "it needs outcome probabilities, and {metric} has none",
    "NEGATIVE_VALUE": "a value is negative, so only differences can be taken",
    "BOTH_INFINITE": "ε is infinite for both the predictions and the labels",
    "NO_UNCERTAINTY": "uncertainty is none",
    "NO_EXACT_TEST": "there is no exact test for {kind}",
    "TOO_FEW_CLUSTERS": (
        "there are fewer than {least} clusters, which cannot show how much they vary"
    ),
    "SHARED_CLUSTERS": "the subgroups share clusters, and so are not independent",
}


class StoredCode:
    """Pickles as an enum member does: as a call of the class on the member's value."""

    def __init__(self, text):
        self.text = text

    def __reduce__(self):
        return Why, (self.text,)


@pytest.mark.parametrize("name", STORED_TEXTS)
def test_the_codes_inside_pickled_estimators_still_load(name):
    assert pickle.loads(pickle.dumps(StoredCode(STORED_TEXTS[name]))) is Why[name]
