"""A gap in score and its parts, as people read them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairsect._core.text import counted
from fairsect.analyses.explain.results import Explanation, FeaturePart, SubgroupGap

UNITS = {
    "log-odds": "log-odds",
    "margin": "the model's raw score",
    "prediction": "the model's prediction",
    "as given": "the units of the contributions",
}


@dataclass(frozen=True)
class Amounts:
    """Scores have no fixed range, so one report's all take the decimals that its largest needs."""

    decimals: int

    @classmethod
    def of(cls, report: Explanation) -> "Amounts":
        sizes = [abs(each.gap or 0) for each in report.subgroups]
        sizes += [abs(each.parts[0].value) for each in report.subgroups if each.parts]
        return cls(min(max(2 - math.floor(math.log10(max(sizes) or 1)), 0), 8))

    def size(self, value: float) -> str:
        return f"{abs(value):,.{self.decimals}f}"

    def signed(self, value: float) -> str:
        return f"{value:+,.{self.decimals}f}" if round(value, self.decimals) else self.size(0)

    def interval(self, subgroup: SubgroupGap) -> str:
        return " to ".join(map(self.signed, subgroup.interval or ()))


def first_parts(subgroup: SubgroupGap, most: int | None) -> Sequence[FeaturePart]:
    """The largest, and then the rest as one, so that they still add up to the gap."""
    if most is None or len(subgroup.parts) <= most + 1:
        return subgroup.parts
    rest = subgroup.parts[most:]
    total = math.fsum(part.value for part in rest)
    others = FeaturePart(f"({counted(len(rest), 'other feature')})", total, None, None)
    return [*subgroup.parts[:most], others]
