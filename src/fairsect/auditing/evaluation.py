"""One model's result, with what a comparison or a rule needs beyond it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fairsect._core import progress
from fairsect._core.subgroups import Floats
from fairsect.auditing.affected import harm_in_people
from fairsect.auditing.calibration import calibration_of
from fairsect.auditing.conclusion import with_conclusion
from fairsect.auditing.findings import findings_of, other_end_of, pattern_of
from fairsect.auditing.impact import subgroups_of
from fairsect.auditing.left_out import left_out_of
from fairsect.auditing.results import Result, Score
from fairsect.auditing.scores import Labels, scores_of, with_subsets
from fairsect.auditing.settings import Settings
from fairsect.inference.estimate import Estimate
from fairsect.inference.evidence import Evidence, in_batches
from fairsect.meta import MetaMetric
from fairsect.metrics.confusion_sums import rates_of
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import BASE_RATE, SELECTION_RATE, unlabelled_decision
from fairsect.table.statistics import MISSING, PEOPLE, POSITIVE, TOTALS, WEIGHT
from fairsect.table.sums import Table

# MERGED from auditing.entry:
# One model's result, with what a comparison or a rule needs beyond it.


@dataclass(frozen=True, eq=False)
class Evaluation:
    rates: Disaggregated
    result: Result
    metas: Sequence[MetaMetric]
    # Of several models, by meta-metric. All the models' intervals hold together as often as one.
    bonferroni_scores: Mapping[str, Estimate]

    def score(self, meta: MetaMetric) -> Score:
        return next(each for each in self.result.scores if each.meta == meta.name)

    def score_by_subgroup(self, meta: MetaMetric) -> Floats:
        """The score, split among all the stratum's subgroups."""
        split = np.zeros(len(self.rates.subgroups))
        if score := self.score(meta).value:
            own = meta.contributions(self.rates.for_meta_metrics([meta]).profile)
            split[self.rates.included] = own / (own.sum() or 1) * min(score, 1e100)
        return split


def evaluations_of(table: Table, settings: Settings) -> Iterator[Evaluation]:
    design = table.design
    # For bias amplification. They come in the order of the selection rates, so the two pair off.
    has_labels = design.models and design.labelled and not design.labels_alone
    both = (
        rates_of(table, [m], settings.min_size, paired=True) for m in (SELECTION_RATE, BASE_RATE)
    )
    labels = zip(*both, strict=True) if has_labels else None
    every_rates = list(settings.rates(table))
    models = Counter(metric for metric, _ in {(r.metric.name, r.model) for r in every_rates})
    # The results that share a base metric's chance of error: its models × strata × classes.
    n_results = Counter(rates.metric.name for rates in every_rates)
    for batch in progress.track("Scoring", list(in_batches(every_rates))):
        evidences = [settings.evidence(rates, n_results[rates.metric.name]) for rates in batch]
        own_labels = [
            next(labels) if labels and rates.metric.has_impact_ratios else None for rates in batch
        ]
        results = _results(evidences, settings, own_labels, table[TOTALS][PEOPLE] > 0)
        yield from map(partial(_entry, settings, models), evidences, results)


def _entry(
    settings: Settings, models: Mapping[str, int], evidence: Evidence, result: Result
) -> Evaluation:
    metas = list(filter(evidence.rates.takes, settings.metas_for(evidence.rates.metric)))
    count = models[result.metric]
    strict = {
        meta.name: evidence.interval_estimate(
            meta, score.value, score.undefined, evidence.alpha / count
        )
        for meta, score in zip(metas, result.scores, strict=True)
        if count > 1
    }
    return Evaluation(evidence.rates, result, metas, strict)


def _results(
    evidences: Sequence[Evidence],
    settings: Settings,
    labels: Sequence[Labels | None],
    has_complete_rows: NDArray[np.bool_],
) -> list[Result]:
    """Each step is taken for the whole batch before the next."""
    tables = [subgroups_of(each, adverse=settings.harms) for each in evidences]
    tests = [each.equality_test() for each in evidences]
    sides = [settings.worse(each.rates) for each in evidences]
    findings = list(map(tuple, map(findings_of, evidences, sides)))
    patterns = list(map(pattern_of, evidences, [p_value for p_value, _ in tests], findings))
    scores = scores_of(evidences, settings.metas, labels)
    harms = list(map(harm_in_people, evidences, sides, findings))
    results = []
    for place, rates in enumerate(each.rates for each in evidences):
        (subgroups, impact_reference), (p_value, untested) = tables[place], tests[place]
        # A subgroup of which nothing is known stands under `left_out` alone.
        known = has_complete_rows[rates.members] | (rates.people > 0)
        if rates.withheld is not None:
            known |= rates.withheld
        suited = {meta.name for meta in settings.metas_for(rates.metric)}
        result = Result(
            *rates.scope_fields,
            overall=rates.overall,
            p_value=p_value,
            p_value_undefined=untested,
            worse=sides[place],
            findings=findings[place],
            pattern=patterns[place],
            subgroups=tuple(compress(subgroups, known)) or subgroups,
            scores=tuple(score for score in scores[place] if score.meta in suited),
            impact_reference=impact_reference,
            left_out=left_out_of(rates),
            unjudged=rates.unjudged,
            most_affected=harms[place].most_affected,
            hidden_intersection=harms[place].hidden_intersection,
            other_end=other_end_of(evidences[place], sides[place]),
            calibration=calibration_of(
                evidences[place],
                n_results=evidences[place].n_results,
                hide_below=settings.hide_below,
            ),
            error_bound=None if rates.error_bounds is None else float(rates.error_bounds[-1]),
        )
        results.append(result)
    results = with_subsets(evidences, results, settings.largest_subset, settings.harms)
    return [
        with_conclusion(
            result,
            evidence,
            alpha=settings.results_alpha / evidence.n_results,
            broader_p_value=harm.broader_p_value,
        )
        for result, evidence, harm in zip(results, evidences, harms, strict=True)
    ]


def accuracy_of(table: Table, rates: Disaggregated) -> float | None:
    if rates.model not in table.design.models:
        return None
    sums = table.confusion(rates.model, rates.places_in_table)
    if not table.design.multiclass and unlabelled_decision(sums[PEOPLE, :, 0]) is not None:
        return None
    confusion = sums[WEIGHT, ..., :MISSING, :MISSING].sum(axis=0)
    everyone = confusion[0].sum()
    if not table.design.labelled or everyone == 0:
        return None
    right = confusion[:, 1, 1].sum() if table.design.multiclass else confusion[0].trace()
    return float(right / everyone)


def share_selected(table: Table, rates: Disaggregated) -> float | None:
    """Of those with a decision, the share who get the positive one, or this class."""
    if rates.model not in table.design.models or (table.design.multiclass and rates.class_ is None):
        return None
    place = 0 if rates.class_ is None else table.classes.index(rates.class_)
    table = table.for_metric(SELECTION_RATE.name)
    sums = table.confusion(rates.model, rates.places_in_table)[WEIGHT, :, place, :, :MISSING]
    by_decision = sums.sum(axis=(0, 1))
    return float(by_decision[POSITIVE] / by_decision.sum()) if by_decision.any() else None
