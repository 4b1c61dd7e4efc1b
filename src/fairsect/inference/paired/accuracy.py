"""Which models are more accurate than which, beyond chance."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from fairsect._core.arithmetic import z_above
from fairsect.inference.counts import clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.model_pair import ModelPair
from fairsect.inference.sampling.count_models import CountModel
from fairsect.table.sums import Table


def clearly_higher(
    table: Table, models: Sequence[Evidence], alpha: float
) -> Iterator[tuple[str, str]]:
    """Each pair of models whose overall rates clearly differ, the higher first.

    The tests are Bonferroni-corrected. A pair gets McNemar's test where its decisions are known
    jointly, and is otherwise clear only if the two models' own intervals do not overlap.
    """
    if len(models) < 2:
        return
    intervals = {model: _overall_interval(model, alpha / len(models)) for model in models}
    z = z_above(alpha / math.comb(len(models), 2) / 2)
    highest_first = sorted(models, key=lambda model: -(model.rates.overall or 0))
    for higher, lower in combinations(highest_first, 2):
        pair = ModelPair.in_table(table, higher, lower)
        if pair.why_unpaired:
            is_clear = intervals[higher][0] > intervals[lower][1]
        else:
            lead = (higher.rates.overall or 0) - (lower.rates.overall or 0)
            is_clear = lead > z * _null_standard_error(pair)
        if is_clear:
            yield higher.rates.model, lower.rates.model


def _overall_interval(model: Evidence, alpha: float) -> tuple[float, float]:
    sampling = model.sampling
    assert isinstance(sampling, CountModel)
    low, high = clopper_pearson(sampling.pooled_counts(sampling.sums), alpha)
    return float(low[0]), float(high[0])


def _null_standard_error(pair: ModelPair) -> float:
    """Of the difference in overall rates, from the subgroups' effective discordant counts.

    Two discordant people are added, as in Bonett and Price's interval.
    """
    counts, rates = pair.counts, pair.model.rates
    sizes, discordant = counts.sum(axis=(1, 2)), counts[:, 0, 1] + counts[:, 1, 0]
    shares = rates.denominators[rates.included] / rates.denominators.sum()
    added = 2 * sizes / sizes.sum()
    return float(np.sqrt(np.sum((shares / sizes) ** 2 * (discordant + added))))
