"""Reason codes."""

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


@pytest.mark.parametrize(
    ("stored", "code"),
    [
        ("there is only one subgroup, and a comparison needs two", Why.ONE_SUBGROUP),
        ("fewer than two subgroups take part: the others have {causes}", Why.TOO_FEW_SUBGROUPS),
        ("{only} people with a {decision} decision have labels", Why.SELECTIVE_LABELS),
        ("the reference subgroup takes no part here", Why.NO_REFERENCE),
        ("no gap has any weight", Why.NO_GAP_WEIGHED),
    ],
)
def test_the_codes_inside_pickled_estimators_still_load(stored, code):
    """An estimator whose score is undefined stores the code by value, as in these texts."""
    assert Why(stored) is code
