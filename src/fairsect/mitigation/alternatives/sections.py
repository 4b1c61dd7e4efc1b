"""The search for a fairer model: what was tried, what each cost, and which was chosen."""

from collections.abc import Iterator, Sequence
from functools import partial

from fairsect._core.text import counted, quote
from fairsect.auditing.results import Result, SelectedSubgroup, Subgroup
from fairsect.mitigation.alternatives import answer
from fairsect.mitigation.alternatives.answer import change_interval
from fairsect.mitigation.alternatives.results import Alternatives, Candidate
from fairsect.render.answer import capitalised, interval_header
from fairsect.render.blocks import (
    Blocks,
    Bullets,
    Card,
    Chart,
    Paragraph,
    Span,
    TextRow,
    TextTable,
    Verbatim,
    Words,
)
from fairsect.render.notation import (
    format_count,
    format_number,
    format_percent,
    format_ratio,
    join_attributes,
    join_words,
    subgroup_name,
)
from fairsect.render.outline import (
    RenderOptions,
    section,
)
from fairsect.reporting.findings import extreme_subgroups, worst_first
from fairsect.reporting.withheld import withheld_rows_warning

TITLE = "The search for a less discriminatory alternative"
MOST_FEATURES = 200


def summary(record: Alternatives) -> str:
    share = record.selection_share
    models, settings = counted(len(record.distinct), "model"), len(record.candidates)
    if len(record.distinct) < settings:
        models += f" from {settings:,} settings"
    positive = "Positive means" if record.audit else "Selected stands for the last class,"
    return (
        f"{models}, in subgroups by {join_attributes(record.sensitive)}. "
        f"{positive} {quote(record.positive)}{', which is harmful' * record.adverse}"
        f"{'' if share is None else f', at a set share of {format_percent(share)}'}. The score is "
        f"{record.meta} of the {record.metric.replace('_', ' ')}: 0 is parity."
    )


@section()
def many_rows_are_withheld(report: Alternatives, options: RenderOptions) -> Blocks:
    return withheld_rows_warning(report.withheld, "the reporting rows")


@section()
def chosen_alternative(record: Alternatives, options: RenderOptions) -> Blocks:
    title, tone = answer.headline(record)
    yield Card(title, [Bullets(list(answer.points(record, options)))], tone)


@section("What was tried, and what each cost")
def alternatives_tried(record: Alternatives, options: RenderOptions) -> Blocks:
    if options.is_page:
        from fairsect.mitigation.alternatives.charts import accuracy_against_score

        caption = (
            "Up and to the left is better. Grey lines are the intervals, and the noise floor is "
            "what a fair model would score by chance."
        )
        yield Chart(partial(accuracy_against_score, record), caption)
    rows = [
        TextRow(
            [
                each.name + " *" * (each is record.best),
                format_number(each.score.value, limit=record.at_most),
                change_interval(each.change.interval) if each.change else "",
                "" if each.lowest_impact_ratio is None else format_ratio(each.lowest_impact_ratio),
                format_percent(each.selected),
                format_percent(each.accuracy),
                format_number(each.auc),
            ],
            _remark(each, record.alike(each)),
            strong=each is record.best,
        )
        for each in record.distinct
    ]
    headers = ["model", "score", "its change", "impact", "selected", "accuracy", "AUC"]
    yield TextTable(headers, rows, stacked=[2, 6])
    key = (
        f"{'* Chosen. ' * bool(record.best)}The change is from the plain model's score, as a "
        f"{interval_header(record)}."
    )
    if record.knows_direction:
        key += (
            f" Impact is the lowest {answer.impact_ratio(record)}, among subgroups of "
            f"{record.impact_min_size:,} or more."
        )
    if answer.ran_out(record):
        key += f" {answer.MORE_TREES}"
    yield Paragraph(Span(key, "soft"), attached=True)
    if not options.is_page:
        yield Paragraph(" ".join([summary(record), *record.notes]))


@section("Each subgroup")
def subgroups_before_and_after(record: Alternatives, options: RenderOptions) -> Blocks:
    by_metric: dict[str, list[Result]] = {}
    for result in record.audit.results if record.audit and not options.is_text_summary else ():
        by_metric.setdefault(result.metric, []).append(result)
    for results in by_metric.values():
        yield from _before_and_after(results, options, record.adverse)


@section("Why this one")
def the_choice(record: Alternatives, options: RenderOptions) -> Blocks:
    if options.is_text_summary or not record.rows.choosing:
        return
    yield Paragraph(
        f"The rule went by these figures, of first fits on {record.rows.choosing:,} choosing rows."
    )
    rows = [
        TextRow(
            [
                each.name,
                format_number(trial.score, limit=record.at_most),
                format_percent(trial.accuracy),
                each.standing or "baseline",
            ],
            strong=each is record.best,
        )
        for each in record.candidates
        if (trial := each.choosing)
    ]
    yield TextTable(["model", "score", "accuracy", "standing"], rows)


@section("Method")
def search_method(record: Alternatives, options: RenderOptions) -> Blocks:
    if not options.is_text_summary:
        yield Bullets(list(_method(record, options)))
        yield Paragraph("The estimator, with the settings that differ from their defaults:")
        yield Verbatim(record.estimator)
        names = list(record.features[:MOST_FEATURES])
        if more := len(record.features) - len(names):
            names.append(f"and {more:,} more, which are in the JSON")
        yield Paragraph(f"Its {counted(len(record.features), 'feature')}: {', '.join(names)}.")


def _remark(candidate: Candidate, alike: Sequence[Candidate]) -> str:
    idle = [f"{capitalised(why)}."] if (why := candidate.decides_nothing) else []
    same = [f"The same model as {join_words([f'“{each.name}”' for each in alike])}."] * bool(alike)
    return " ".join([*idle, *candidate.notes, *same])


def _before_and_after(results: Sequence[Result], options: RenderOptions, adverse: bool) -> Blocks:
    """One rate under the plain model and under any chosen one."""
    plain, ranked = results[0], worst_first(results[0])
    shown = extreme_subgroups(plain, ranked) if options.is_page else ranked
    has_ratios = plain.base_metric.has_impact_ratios and plain.worse is not None
    headers = ["subgroup", "people"]
    for result in results:
        headers += [result.model, *["impact ratio"] * has_ratios]
    by_key = [{tuple(each.key.values()): each for each in r.subgroups} for r in results]
    rows = []
    for subgroup in shown:
        cells: list[Words] = [subgroup_name(subgroup.key), format_count(subgroup.people)]
        for own in (each[tuple(subgroup.key.values())] for each in by_key):
            cells += ["withheld" if own.withheld else format_percent(own.value)]
            cells += [_impact(own)] * has_ratios
        rows.append(TextRow(cells))
    if not rows:
        return
    yield Paragraph(Span(f"{plain.base_metric.title}, on the reporting rows", "strong"))
    yield TextTable(headers, rows, stacked=range(3, len(headers), 2) if has_ratios else ())
    said = [f"{counted(len(ranked) - len(shown), 'more subgroup')}: see the JSON."] * (
        shown != ranked
    )
    references = {
        result.model: subgroup_name(key)
        for result in results
        if result.impact_reference and (key := result.impact_reference.key)
    }
    if len(set(references.values())) == 1:
        said.append(f"Ratios are to {next(iter(references.values()))}.")
    else:
        said += [f"Under {model}, ratios are to {name}." for model, name in references.items()]
    if has_ratios and adverse:
        said.append("Being selected is harmful, so they compare the shares that are not selected.")
    if has_ratios:
        said.append("* Adverse impact: below 0.8, and by more than chance below the reference.")
    if said:
        yield Paragraph(Span(" ".join(said), "soft"), attached=True)


def _impact(subgroup: Subgroup) -> Words:
    if not isinstance(subgroup, SelectedSubgroup) or subgroup.impact_ratio is None:
        return ""
    shown = format_ratio(subgroup.impact_ratio)
    return Span(f"{shown}*", "flag") if subgroup.adverse_impact else shown


def _method(record: Alternatives, options: RenderOptions) -> Iterator[str]:
    rows, plain = record.rows, record.plain
    yield f"The score: {plain.score.description}"
    if plain.strength is None:
        yield "Each model is named by the score that it was trained to keep to, on its own rows."
    said = f"The models learned from {counted(rows.training, 'row')}"
    if rows.choosing:
        said += (
            f". To choose, each was first fitted without {rows.choosing:,} of those, and measured "
            "on them"
        )
    yield f"{said}. The {rows.reporting:,} reporting rows were set aside before that, at random."
    yield (
        "The plain model is the same estimator, with no regard to fairness. Each row is taken for "
        "a different person."
    )
    if not record.sensitive_in_features:
        yield (
            "No model is given the subgroups when it decides: no feature has an attribute's name, "
            "or repeats its values. Others may still stand in for them."
        )
    yield (
        "A change is measured on the same people under both models. Each interval holds by "
        "itself, so a model that is picked from this table will look a little better than it is."
    )
    changes = (each.change for each in record.candidates if each.change)
    for note in dict.fromkeys(each.interval_note for each in changes if each.interval_note):
        yield f"Some changes' intervals are wider than usual, or left out: {note}."
    yield from (
        *(record.notes if options.is_page else ()),
        *(record.audit.notes if record.audit else ()),
    )
    yield (
        "Only these settings of this estimator were tried, on these features. Another model may "
        "be fairer at less cost, and none of this says what is lawful."
    )
    seed = "" if record.random_state is None else f", with the random seed {record.random_state}"
    yield f"Made by fairsect {record.version}{seed}."
