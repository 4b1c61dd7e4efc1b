"""Differential fairness over a set Θ of distributions, each given as a table of sums.

Foulds et al. (2020), "An intersectional definition of fairness", define ε as a bound on
|ln P(outcome | subgroup a) − ln P(outcome | subgroup b)| for every outcome, pair of subgroups and
distribution in Θ. So ε of the set is the largest ε of any one table, and not ε of the tables added
together. It is a point estimate, with no interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Key
from fairsect._core.text import find_position, listing
from fairsect.auditing.results import ExtremePair
from fairsect.auditing.scores import score_of
from fairsect.auditing.settings import read_settings
from fairsect.inference.evidence import Evidence
from fairsect.meta import DifferentialFairness
from fairsect.table.sums import Table, shared_design


@dataclass(frozen=True)
class Epsilon:
    """The differential fairness ε of a set of tables.

    Attributes:
        value: The largest ε of any table. It is None if ε is undefined for some table.
        undefined: Why `value` is None, or None if it is defined.
        table: The position of the table that has the largest ε, or the first undefined ε.
        pair: The outcome and the two subgroups that attain `value`.
        by_subgroup: Each subgroup's largest ε against any other subgroup, in any table.
    """

    value: float | None
    undefined: str | None
    table: int
    pair: ExtremePair | None
    by_subgroup: dict[Key, float]


def epsilon_over(
    tables: Sequence[Table], metric: str, smoothing: float, model: str | None, min_size: int
) -> Epsilon:
    """Return one model's largest ε over the tables, and over any strata within each table."""
    if not tables or not all(isinstance(table, Table) for table in tables):
        raise FairsectError(
            "each distribution must be a table of sums.", "make them with fairsect.tabulate."
        )
    design = shared_design(tables)
    if model is None and len(design.models) > 1:
        raise FairsectError(
            f"the tables hold several models ({listing(design.models)}).", "choose one with model=."
        )
    chosen = design.models[0 if model is None else find_position(model, design.models, "model")]
    meta = DifferentialFairness(smoothing)
    settings = read_settings(design, metric=metric, meta=meta, min_size=min_size)
    scores = [
        (position, score_of(Evidence(rates, "none"), meta))
        for position, table in enumerate(tables)
        for rates in settings.rates(table)
        if rates.model == chosen and rates.supports(meta)
    ]
    by_subgroup: dict[Key, float] = {}
    for position, score in scores:
        if score.value is None:
            return Epsilon(None, score.undefined, position, None, {})
        for group in score.groups or ():
            key = tuple(group.key.values())
            by_subgroup[key] = max(by_subgroup.get(key, 0.0), group.value)
    position, largest = max(scores, key=lambda pair: pair[1].value or 0.0)
    return Epsilon(largest.value, None, position, largest.pair, by_subgroup)
