"""What an audit finds. The fields are the keys of its JSON, which docs/json.md describes."""

from dataclasses import dataclass, field

from fairsect._core.strict_json import OPTIONAL
from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison, Ranking
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.results import EveryCutoff, ScoreCheck
from fairsect.auditing.results import Result
from fairsect.options.declarations import Method


@dataclass(frozen=True)
class Audit(ComparisonAudit):
    """Everything that an audit finds.

    Each analysis inside an audit reads it through a base class, which documents that analysis's
    fields: `BaseAudit`, `PooledAudit` (like for like), `ScoreAudit` and `ComparisonAudit`. Those
    classes only declare types. The fields are defined here, in the order of the JSON's keys, and an
    optional field is left out of the JSON when it is None.
    """

    uncertainty: Method
    min_size: int
    pooled: tuple[PooledResult, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    pooled_comparisons: tuple[ModelComparison, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    every_cutoff: EveryCutoff | None = field(default=None, kw_only=True, metadata={OPTIONAL: True})
    score_checks: tuple[ScoreCheck, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    results: tuple[Result, ...]
    rankings: tuple[Ranking, ...]
    comparisons: tuple[ModelComparison, ...]
