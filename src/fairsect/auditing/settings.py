"""The options that say how a table is scored, checked against that table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral

from fairsect.base_metrics import BaseMetric, choose_metrics
from fairsect.errors import FairsectError
from fairsect.meta import PANEL, MetaMetric, meta_metric
from fairsect.rates import Rates, find_reference, rates_of, sensitive_subgroups
from fairsect.table import Design, Table
from fairsect.text import as_tuple, assignments, quote

Metas = str | MetaMetric | Iterable[str | MetaMetric] | None
Reference = Mapping[str, object] | str | Iterable[str] | None


@dataclass(frozen=True)
class Settings:
    metrics: tuple[BaseMetric, ...]
    metas: tuple[MetaMetric, ...]
    adverse: bool
    reference: Mapping[str, object]
    min_size: int

    def rates(self, table: Table) -> Iterator[Rates]:
        subgroups = sensitive_subgroups(table)
        for meta in self.metas:
            meta.check(subgroups)
        reference = find_reference(subgroups, self.reference) if self.reference else None
        return rates_of(table, self.metrics, self.min_size, reference)

    @property
    def notes(self) -> list[str]:
        if self.reference and not any(meta.needs_reference for meta in self.metas):
            return ["--reference had no effect: it needs a meta-metric with one-vs-reference."]
        return []


def read_settings(
    design: Design,
    *,
    metric: str | Iterable[str] | None = None,
    meta: Metas = None,
    adverse: bool = False,
    reference: Reference = None,
    min_size: int = 1,
) -> Settings:
    """Needs only the design, so that a mistake is found before any row is read."""
    metas: list[MetaMetric] = []
    for each in map(meta_metric, as_tuple(meta) or PANEL):
        if each not in metas:
            metas.append(each)
    named = assignments(reference, "--reference", "sex=Male")
    for each in metas:
        if each.needs_reference and not named:
            raise FairsectError(
                f"{each.name} needs a reference subgroup.",
                "name it with --reference COLUMN=VALUE, once for each sensitive attribute.",
            )
    if not isinstance(min_size, Integral) or min_size < 0:
        raise FairsectError(
            f"--min-size cannot be {quote(str(min_size))}.", "give a whole number of people."
        )
    if adverse and design.multiclass:
        raise FairsectError(
            "--adverse speaks of the positive decision, and --multiclass has none.",
            "name the adverse classes with --positive, and leave out --multiclass.",
        )
    return Settings(choose_metrics(metric, design), tuple(metas), adverse, named, int(min_size))
