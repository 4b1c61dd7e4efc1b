"""Differential fairness over a set Θ of distributions, each given as a table of sums."""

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
    """The largest ε over several tables, the table and pair that set it, and each subgroup's own.

    Where a table has no ε, neither has the set: `value` is None, and `undefined` says why.
    """

    value: float | None
    undefined: str | None
    table: int
    pair: ExtremePair | None
    by_subgroup: dict[Key, float]


def epsilon_over(
    tables: Sequence[Table], metric: str, smoothing: float, model: str | None, min_size: int
) -> Epsilon:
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
        (index, score_of(Evidence(rates, "none"), meta))
        for index, table in enumerate(tables)
        for rates in settings.rates(table)
        if rates.model == chosen and rates.takes(meta)
    ]
    own: dict[Key, float] = {}
    for index, score in scores:
        if score.value is None:
            return Epsilon(None, score.undefined, index, None, {})
        for group in score.groups or ():
            key = tuple(group.key.values())
            own[key] = max(own.get(key, 0.0), group.value)
    index, largest = max(scores, key=lambda entry: entry[1].value or 0.0)
    return Epsilon(largest.value, None, index, largest.pair, own)
