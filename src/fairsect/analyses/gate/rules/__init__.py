"""The kinds of rule that a policy can hold. To add one, subclass `Rule` and list it here."""

from fairsect.analyses.gate.rules.base import Rule
from fairsect.analyses.gate.rules.impact_floor import ImpactFloor
from fairsect.analyses.gate.rules.no_worse import NoWorse
from fairsect.analyses.gate.rules.score_limit import ScoreLimit
from fairsect.analyses.gate.rules.value_range import ValueRange

# By the policy key that holds the rule's limit.
RULE_KINDS: dict[str, type[Rule]] = {
    kind.limit_key: kind for kind in (ImpactFloor, NoWorse, ScoreLimit, ValueRange)
}
