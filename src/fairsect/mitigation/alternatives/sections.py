"""The sections of the report of a search for a less discriminatory alternative, and their order.

A summary has the answer, and a table of the models that were tried. The full text and the page add
what someone would need to check the search: each subgroup's rates under the plain and the chosen
model, the figures on the choosing rows that the choice was based on, and the method.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from fairsect._core.text import counted, quote
from fairsect.auditing.results import Result, SelectedSubgroup, Subgroup
from fairsect.mitigation.alternatives.answer import (
    MORE_TREES_ADVICE,
    format_change_interval,
    impact_ratio_name,
    quoted_names,
    search_answer,
)
from fairsect.mitigation.alternatives.results import (
    Alternatives,
    Candidate,
    training_missed_a_limit,
)
from fairsect.render.answer import capitalised, interval_header, join_sentences, sentence
from fairsect.render.blocks import (
    Blocks,
    Bullets,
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
from fairsect.render.outline import Outline, RenderOptions, section
from fairsect.reporting.findings import extreme_subgroups, worst_first
from fairsect.reporting.withheld import withheld_rows_warning

TITLE = "The search for a less discriminatory alternative"
_MAX_LISTED_FEATURES = 200


def subtitle(record: Alternatives) -> str:
    """Say how many models were tried, which class is positive, and what the score measures."""
    n_models, n_settings = len(record.distinct), len(record.candidates)
    models = counted(n_models, "model")
    if n_models < n_settings:
        models = f"{models} from {n_settings:,} settings"

    if record.audit:
        positive = [f"Positive means {quote(record.positive)}"]
    else:
        positive = [f"Selected stands for the last class, {quote(record.positive)}"]
    if record.adverse:
        positive.append("which is harmful")
    if record.selection_share is not None:
        positive.append(f"at a set share of {format_percent(record.selection_share)}")

    metric = record.metric.replace("_", " ")
    return (
        f"{models}, in subgroups by {join_attributes(record.sensitive)}. {sentence(*positive)} "
        f"The score is {record.meta} of the {metric}: 0 is parity."
    )


@section()
def withheld_warning(record: Alternatives, options: RenderOptions) -> Blocks:
    """A warning, if a large share of the reporting rows are in withheld subgroups."""
    return withheld_rows_warning(record.withheld, "the reporting rows")


@section()
def answer_card(record: Alternatives, options: RenderOptions) -> Blocks:
    """The answer: which model was chosen, and how it compares with the plain one."""
    yield search_answer(record, options).card()


@section("What was tried, and what each cost")
def models_tried(record: Alternatives, options: RenderOptions) -> Blocks:
    """A table of each distinct model's figures on the reporting rows. A page has a chart too."""
    if options.is_page:
        # This import loads Matplotlib.
        from fairsect.mitigation.alternatives.charts import accuracy_against_score

        caption = (
            "Up and to the left is better. Grey lines are the intervals, and the noise floor is "
            "what a fair model would score by chance."
        )
        yield Chart(partial(accuracy_against_score, record), caption)
    headers = ["model", "score", "its change", "impact", "selected", "accuracy", "AUC"]
    rows = [_model_row(candidate, record) for candidate in record.distinct]
    yield TextTable(headers, rows, stacked=[2, 6])
    yield Paragraph(Span(join_sentences(_model_footnotes(record)), "soft"), attached=True)
    if not options.is_page:  # A page has the subtitle at its top, and the notes under "Method".
        yield Paragraph(join_sentences([subtitle(record), *record.notes]))


@section("Each subgroup")
def subgroup_rates(record: Alternatives, options: RenderOptions) -> Blocks:
    """One table per base metric, of the subgroups' rates under the plain and the chosen model."""
    if options.is_text_summary or record.audit is None:
        return
    results_by_metric: dict[str, list[Result]] = {}
    for result in record.audit.results:
        results_by_metric.setdefault(result.metric, []).append(result)
    for results in results_by_metric.values():
        yield from _rates_table(results, options, adverse=record.adverse)


@section("Why this one")
def choosing_figures(record: Alternatives, options: RenderOptions) -> Blocks:
    """A table of the first fits on the choosing rows, with each candidate's standing."""
    if options.is_text_summary or not record.rows.choosing:
        return
    yield Paragraph(
        f"The rule used these figures, from first fits measured on {record.rows.choosing:,} "
        "choosing rows."
    )
    trials = [candidate.choosing for candidate in record.candidates if candidate.choosing]
    shows_estimates = record.at_most is None and any(t.estimate is not None for t in trials)
    rows = []
    for candidate in record.candidates:
        if trial := candidate.choosing:
            cells = [candidate.name, format_number(trial.score, limit=record.at_most)]
            if shows_estimates:
                cells.append(format_number(trial.estimate))
            cells += [format_percent(trial.accuracy), candidate.standing or "baseline"]
            rows.append(TextRow(cells, strong=candidate is record.best))
    scores = ["score", "estimate"] if shows_estimates else ["score"]
    yield TextTable(["model", *scores, "accuracy", "standing"], rows)
    if shows_estimates:
        footnote = (
            "The estimate is the score corrected for sampling noise. The fairest model is the one "
            "with the lowest estimate or, if a model that qualifies has none, the lowest score."
        )
        yield Paragraph(Span(footnote, "soft"), attached=True)


@section("Method")
def method(record: Alternatives, options: RenderOptions) -> Blocks:
    """How the search was run, and on which estimator and features."""
    if options.is_text_summary:
        return
    yield Bullets([*_design_notes(record), *_caveats(record, options)])
    yield Paragraph("The estimator, with the settings that differ from their defaults:")
    yield Verbatim(record.estimator)
    names = list(record.features[:_MAX_LISTED_FEATURES])
    if n_hidden := len(record.features) - len(names):
        names.append(f"and {n_hidden:,} more, which are in the JSON")
    yield Paragraph(f"Its {counted(len(record.features), 'feature')}: {', '.join(names)}.")


OUTLINE: Outline[Alternatives] = Outline(
    summary=[withheld_warning, answer_card, models_tried, subgroup_rates, choosing_figures, method]
)


def _model_row(candidate: Candidate, record: Alternatives) -> TextRow:
    """Return one model's figures, with a remark if it is constant, fell short, or has a twin."""
    is_chosen, ratio = candidate is record.best, candidate.lowest_impact_ratio
    cells = [
        f"{candidate.name} *" if is_chosen else candidate.name,
        format_number(candidate.score.value, limit=record.at_most),
        format_change_interval(candidate.change.interval) if candidate.change else "",
        "" if ratio is None else format_ratio(ratio),
        format_percent(candidate.selected),
        format_percent(candidate.accuracy),
        format_number(candidate.auc),
    ]
    remarks = []
    if candidate.decides_nothing:
        remarks.append(f"{capitalised(candidate.decides_nothing)}.")
    remarks += candidate.notes
    if identical := record.alike(candidate):
        remarks.append(f"The same model as {join_words(quoted_names(identical))}.")
    return TextRow(cells, join_sentences(remarks), strong=is_chosen)


def _model_footnotes(record: Alternatives) -> Iterator[str]:
    """Explain the marks and the columns of the table of models."""
    if record.best:
        yield "* Chosen."
    yield f"The change is from the plain model's score, as a {interval_header(record)}."
    if record.knows_direction:
        yield (
            f"Impact is the lowest {impact_ratio_name(record)}, among subgroups of "
            f"{record.impact_min_size:,} or more."
        )
    if training_missed_a_limit(record):
        yield MORE_TREES_ADVICE


def _rates_table(results: Sequence[Result], options: RenderOptions, *, adverse: bool) -> Blocks:
    """Tabulate one base metric by subgroup, with the plain model's worst-off subgroup first.

    `results` holds the plain model's result and then the chosen model's, if that is another model.
    """
    plain = results[0]
    ranked = worst_first(plain)
    shown = extreme_subgroups(plain, ranked) if options.is_page else ranked
    if not shown:
        return
    has_ratios = plain.base_metric.has_impact_ratios and plain.worse is not None

    headers = ["subgroup", "people"]
    rows: list[list[Words]] = [
        [subgroup_name(subgroup.key), format_count(subgroup.people)] for subgroup in shown
    ]
    for result in results:
        headers += [result.model, "impact ratio"] if has_ratios else [result.model]
        by_key = {tuple(subgroup.key.values()): subgroup for subgroup in result.subgroups}
        for cells, plain_subgroup in zip(rows, shown, strict=True):
            subgroup = by_key[tuple(plain_subgroup.key.values())]
            cells.append("withheld" if subgroup.withheld else format_percent(subgroup.value))
            if has_ratios:
                cells.append(_impact_ratio_cell(subgroup))
    ratio_columns = range(3, len(headers), 2) if has_ratios else ()
    yield Paragraph(Span(f"{plain.base_metric.title}, on the reporting rows", "strong"))
    yield TextTable(headers, [TextRow(cells) for cells in rows], stacked=ratio_columns)

    footnotes = []
    if n_hidden := len(ranked) - len(shown):
        footnotes.append(f"{counted(n_hidden, 'more subgroup')}: see the JSON.")
    footnotes += _reference_sentences(results)
    if has_ratios and adverse:
        footnotes.append(
            "Being selected is harmful, so the ratios compare the shares that are not selected."
        )
    if has_ratios:
        footnotes.append(
            "* Adverse impact: below 0.8, and by more than chance below the reference."
        )
    if footnotes:
        yield Paragraph(Span(join_sentences(footnotes), "soft"), attached=True)


def _impact_ratio_cell(subgroup: Subgroup) -> Words:
    """Format a subgroup's impact ratio, with a star if it shows adverse impact."""
    if not isinstance(subgroup, SelectedSubgroup) or subgroup.impact_ratio is None:
        return ""
    ratio = format_ratio(subgroup.impact_ratio)
    return Span(f"{ratio}*", "flag") if subgroup.adverse_impact else ratio


def _reference_sentences(results: Sequence[Result]) -> list[str]:
    """Name the reference subgroup of the impact ratios, model by model if the models differ."""
    reference_of_model = {}
    for result in results:
        if result.impact_reference and result.impact_reference.key:
            reference_of_model[result.model] = subgroup_name(result.impact_reference.key)
    references = set(reference_of_model.values())
    if len(references) == 1:
        return [f"Ratios are to {references.pop()}."]
    return [f"Under {model}, ratios are to {name}." for model, name in reference_of_model.items()]


def _design_notes(record: Alternatives) -> Iterator[str]:
    """Define the score, the models and the split of the rows."""
    rows, plain = record.rows, record.plain
    yield f"The score: {plain.score.description}"
    if plain.strength is None:  # The models are boosters, which have a limit and no strength.
        yield "Each model is named by the score that it was trained to keep to, on its own rows."

    split = [f"The models learned from {counted(rows.training, 'row')}."]
    if rows.choosing:
        split.append(
            f"To choose, each was first fitted without {rows.choosing:,} of those, and measured on "
            "them."
        )
    split.append(f"The {rows.reporting:,} reporting rows were set aside before that, at random.")
    yield join_sentences(split)

    yield (
        "The plain model is the same estimator, with no regard to fairness. Each row is assumed to "
        "be a different person."
    )
    if not record.sensitive_in_features:
        yield (
            "No model is given the subgroups when it decides: no feature has an attribute's name, "
            "or repeats its values. Other features may still be proxies for them."
        )


def _caveats(record: Alternatives, options: RenderOptions) -> Iterator[str]:
    """State the limits of the intervals and of the search, and how to reproduce it."""
    yield (
        "A change is measured on the same people under both models. The intervals are not "
        "corrected for the number of models, so a model that is picked from this table will look "
        "a little better than it is."
    )
    changes = [candidate.change for candidate in record.candidates if candidate.change]
    for note in dict.fromkeys(change.interval_note for change in changes if change.interval_note):
        yield f"Some changes' intervals are wider than usual, or left out: {note}."
    if options.is_page:
        yield from record.notes
    if record.audit:
        yield from record.audit.notes
    yield (
        "Only these settings of this estimator were tried, on these features. Another model may "
        "be fairer at less cost, and none of this says what is lawful."
    )
    if record.random_state is None:
        yield f"Made by fairsect {record.version}."
    else:
        yield f"Made by fairsect {record.version}, with the random seed {record.random_state}."
