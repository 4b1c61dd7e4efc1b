"""The order in which each meta-metric puts the models."""

import math
from collections.abc import Iterable, Iterator, Mapping

from fairsect.auditing.results import Ranking, Result
from fairsect.meta.arrays import ROUNDING


def rankings_of(results: Iterable[Result]) -> Iterator[Ranking]:
    rivals: dict[object, list[Result]] = {}
    for result in results:
        contest = (result.metric, tuple(result.stratum.values()), result.class_)
        rivals.setdefault(contest, []).append(result)
    for first, *others in rivals.values():
        for index, score in enumerate(first.scores if others else ()):
            values = {result.model: result.scores[index].value for result in (first, *others)}
            yield Ranking(first.metric, first.stratum, first.class_, score.meta, _ranks(values))


def _ranks(values: Mapping[str, float | None]) -> dict[str, int | None]:
    """Ties, to within rounding, share the better rank."""
    defined = [value for value in values.values() if value is not None]

    def fairer(a: float, b: float) -> bool:
        return a < b and not math.isclose(a, b, rel_tol=1000 * ROUNDING, abs_tol=ROUNDING)

    return {
        model: None if value is None else 1 + sum(fairer(other, value) for other in defined)
        for model, value in values.items()
    }
