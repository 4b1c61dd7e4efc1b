"""The kinds of rule that a policy can hold, one to a module.

A kind's module has two classes. Its `Rule` declares the policy's keys and decides the cases, and
its `CaseAnswer` says how a report gives the requirement and the figures. To add a kind, write such
a module and list it in `RULE_KINDS`. A kind that needs a new reason also adds an `ObstacleCode` to
`gate.results`, and its wording to `gate.reasons`.

`base` holds what the kinds share, and `guard` is part of the no-worse rule.
"""

from collections.abc import Mapping
from typing import Any

from fairsect.analyses.gate.rules.base import Rule
from fairsect.analyses.gate.rules.impact_floor import ImpactFloor
from fairsect.analyses.gate.rules.no_worse import NoWorse
from fairsect.analyses.gate.rules.score_limit import ScoreLimit
from fairsect.analyses.gate.rules.value_range import ValueRange

# By the policy key that holds the rule's limit.
RULE_KINDS: dict[str, type[Rule]] = {
    kind.limit_key: kind for kind in (ImpactFloor, NoWorse, ScoreLimit, ValueRange)
}


def kind_of(terms: Mapping[str, Any]) -> type[Rule]:
    """Return the kind of a valid rule, given its keys."""
    return next(kind for key, kind in RULE_KINDS.items() if key in terms)
