"""The sampling model for rates whose rows come in clusters."""

from fairsect._core.arithmetic import divide
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.inference.sampling.count_models import CountModel
from fairsect.table.statistics import SQUARED_WEIGHT, WEIGHT


class ClusteredCounts(CountModel):
    """The sums already hold the design effects, so that Kish's size is the effective one."""

    kind = "clusters"

    @property
    def approximation(self) -> str | None:
        causes = "clusters and sample weights" if self.rates.weighted else "clusters"
        return None if self.unavailable_reason else f"{causes} are replaced by effective sizes"

    def counts_of(self, sums: Floats) -> Floats:
        totals, squares = (sums[m].sum(axis=-1, keepdims=True) for m in (WEIGHT, SQUARED_WEIGHT))
        counts: Floats = sums[WEIGHT] * divide(totals, squares)
        return counts

    def pooled_counts(self, sums: Floats) -> Floats:
        return self.counts_of(sums.sum(axis=1)) / self.pooled_inflation

    @property
    def paired_sizes(self) -> Floats:
        sizes: Floats = self.counts.sum(axis=1)
        return sizes

    def why_no_exact_test(self, *, drawing: bool) -> str | None:
        if not drawing:
            return Why.NO_UNCERTAINTY()
        return self.unavailable_reason or (None if self.independent else Why.SHARED_CLUSTERS())
