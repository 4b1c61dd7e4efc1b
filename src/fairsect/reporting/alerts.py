"""Warnings that can change how a whole report should be read, and so come before its answer."""

from collections.abc import Sequence

from fairsect.auditing.base_report import Cutoff, Provenance
from fairsect.render.answer import join_sentences
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.notation import format_percent
from fairsect.render.outline import RenderOptions, section
from fairsect.reporting.phrases import positive_definition

# Two models select "the same share" if their shares are within this distance.
_SHARE_TOLERANCE = 0.02


@section()
def unknown_direction_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Warn that the positive decision sounds like a harm, and the user did not say if it is."""
    if data.direction != "unknown":
        return
    if options.is_technical:
        how = "with --adverse if it is one, or --favourable if not"
    else:
        how = "with the decision marked as adverse or as favourable"
    title = (
        f"“{data.outcome_direction.harm_word}” sounds like a harm, so nobody is called worse off."
    )
    text = f"This names both ends, and leaves out the 80% rule. Run it again {how}."
    yield Card(title, [Paragraph(text)], "alert")


@section()
def backward_decisions_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Warn that a model's positive decision makes the positive label clearly less likely.

    That usually means that the label was read the wrong way round.
    """
    if not data.backward:
        return
    first, *others = data.backward
    outcome = positive_definition(data, data.label)
    title = f"Check this first: a positive “{first.model}” makes “{outcome}” less likely."
    sentences = [
        f"That outcome has a rate of {format_percent(first.if_positive)} after a positive "
        f"decision, and {format_percent(first.if_negative)} after a negative one.",
        also_backward_sentence([other.model for other in others], options),
        "Error rates, accuracy and calibration assume that the decision predicts the outcome, so "
        "they read backward.",
        "Unless the decision itself changes the outcome, make the other outcome the positive "
        f"label{options.hint('--label-positive')}.",
    ]
    yield Card(title, [Paragraph(join_sentences(sentences))], "alert")


def also_backward_sentence(models: Sequence[str], options: RenderOptions) -> str:
    """A sentence that names the further models that are backward, or "" if there are none."""
    return f"The same holds for {options.listed(models, ', ')}." if models else ""


@section()
def unequal_shares_warning(data: Provenance, options: RenderOptions) -> Blocks:
    """Warn that models which were cut to select the same share do not, because of tied scores."""
    # The name of such a model ends in the share that was asked for, after a colon.
    cutoffs_by_target: dict[str, list[Cutoff]] = {}
    for cutoff in data.cutoffs or ():
        cutoffs_by_target.setdefault(cutoff.model.rpartition(":")[2], []).append(cutoff)
    for cutoffs in cutoffs_by_target.values():
        fewest = min(cutoffs, key=lambda cutoff: cutoff.share)
        most = max(cutoffs, key=lambda cutoff: cutoff.share)
        if most.share - fewest.share > _SHARE_TOLERANCE:
            text = (
                f"Many people tie at a cut-off, so {fewest.model} selects "
                f"{format_percent(fewest.share)} and {most.model} selects "
                f"{format_percent(most.share)}. Selecting fewer narrows most gaps."
            )
            yield Card("The models do not select the same share.", [Paragraph(text)], "alert")
            return
