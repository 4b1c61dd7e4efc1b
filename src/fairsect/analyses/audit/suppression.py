"""How an audit withholds small subgroups. `reporting.redaction` describes the method.

Each result still lists a withheld subgroup, with its key and no figure. Where the strata of the
controls are too small to show, the audit keeps only its like-for-like results. That version is
copied through the allowlists below, so a field that is added to one of those classes must be
added here too, once it is known to hold no figure of a single stratum.
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, TypeVar

from fairsect._core.allowlist import carry_over
from fairsect._core.reasons import Why
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.left_out import left_out_note, sum_over_strata
from fairsect.auditing.results import Result, Subgroup
from fairsect.reporting.redaction import Redactor, WithheldTally

A = TypeVar("A", bound=Audit)
R = TypeVar("R", bound=Result)

# The fields that hold no figure of a single stratum.
POOLED_AUDIT_FIELDS = """
    sensitive control rows people where values classes weighted cluster labels_alone adverse
    favourable direction outcome_direction seed confidence hide_below label words withheld backward
    cutoffs uncertainty min_size pooled_comparisons every_cutoff score_checks
"""
_POOLED_RESULT_FIELDS = """
    model metric stratum class_ base_metric overall p_value p_value_undefined worse findings
    pattern subgroups scores impact_reference subsets left_out unjudged withheld most_affected
    hidden_intersection calibration error_bound other_end conclusion gap_allowed ratio_allowed
    not_covered undefined strata strata_compared test explained clipped
"""
_DISAGREEMENT_FIELDS = "p_value clear"


class AuditRedactor(Redactor[A]):
    """Marks the withheld subgroups in each result, and can keep the pooled results alone."""

    lists_withheld_keys = True
    names_withheld_subgroups = True

    def mark_results(self, result: A, tally: WithheldTally) -> A:
        results: tuple[Any, ...] = tuple(_marked(item, tally) for item in result.results)
        pooled = result.pooled
        if tally.pooled_only:
            pooled = results
        elif pooled:
            pooled = tuple(_marked(item, tally) for item in pooled)
        return replace(result, results=results, pooled=pooled)

    def pooled_only(self, result: A) -> A | None:
        return self.keep_pooled_figures(result, POOLED_AUDIT_FIELDS)

    def keep_pooled_figures(self, audit: A, allowed: str, **changes: Any) -> A | None:
        """Return the audit with its pooled results as its only ones, or None if none is defined.

        Args:
            audit: An audit of a table that has small cells.
            allowed: The allowlist of its fields, which a subclass of `Audit` extends.
            **changes: The values of that subclass's other fields.
        """
        if all(result.undefined for result in audit.pooled or ()):
            return None
        pooled = tuple(_without_strata(result) for result in audit.pooled or ())

        # A label may be missing because of the decision, so the number of incomplete rows in a
        # small cell could reveal a decision. Those rows are counted over all the strata instead.
        left_out = sum_over_strata(audit.left_out, audit.sensitive)
        note_by_cell = left_out_note(audit.left_out, self.table.design)
        note_by_subgroup = left_out_note(left_out, self.table.design)
        notes = tuple(note_by_subgroup if note == note_by_cell else note for note in audit.notes)
        return carry_over(
            audit,
            allowed,
            left_out=left_out,
            notes=notes,
            pooled=pooled,
            results=pooled,
            rankings=(),
            comparisons=(),
            **changes,
        )


def _without_strata(result: PooledResult) -> PooledResult:
    """Return a pooled result that does not list the strata whose gaps are out of line."""
    disagreement = result.disagreement
    if disagreement is not None:
        disagreement = carry_over(disagreement, _DISAGREEMENT_FIELDS, strata=())
    return carry_over(result, _POOLED_RESULT_FIELDS, disagreement=disagreement)


def _marked(result: R, tally: WithheldTally) -> R:
    """Return a result with its withheld subgroups marked as such, and counted."""
    withheld = tally.for_scope(result)
    if withheld is None:
        return result
    subsets = (replace(subset, subgroups=_blanked(subset.subgroups)) for subset in result.subsets)
    return replace(
        result, subgroups=_blanked(result.subgroups), subsets=tuple(subsets), withheld=withheld
    )


def _blanked(subgroups: Iterable[Subgroup]) -> tuple[Subgroup, ...]:
    """Replace each emptied subgroup, whose counts of 0 are not its real ones, by its key alone."""
    return tuple(
        _key_only(subgroup) if Why.WITHHELD.explains(subgroup.excluded) else subgroup
        for subgroup in subgroups
    )


def _key_only(subgroup: Subgroup) -> Subgroup:
    values: dict[str, Any] = {field.name: None for field in fields(subgroup)}
    values.update(key=subgroup.key, withheld=True)
    if subgroup.distribution is not None:
        values["distribution"] = dict.fromkeys(subgroup.distribution)
    return type(subgroup)(**values)
