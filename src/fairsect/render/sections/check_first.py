"""What can turn a report's answer on its head, and so stands beside it."""

from collections.abc import Sequence

from fairsect.auditing.results import Audit, Provenance
from fairsect.auditing.search import Search
from fairsect.policy.check import Check
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.concluding.risk_findings import backward_areas
from fairsect.render.sections import Room, section
from fairsect.render.wording.notation import figure, joined, percent
from fairsect.render.wording.phrases import positive_means

# Shares that differ by this are not alike.
_UNEQUAL_SHARES = 0.02


@section("", Provenance, place=4)
def unknown_direction(data: Provenance, room: Room) -> Blocks:
    """A check has no such card: a rule that needs a direction is refused."""
    if data.direction != "unknown" or isinstance(data, Check):
        return
    metrics = [scope.base_metric for scope in data.results] if isinstance(data, Audit) else []
    has_curves = isinstance(data, Audit) and data.every_cutoff
    if isinstance(data, Search) or has_curves or any(m.needs_direction for m in metrics):
        title = f"“{data.valence.harm_word}” sounds like a harm, so nobody is called worse off."
        how = "with --adverse if it is one, or --favourable if not"
        if not room.telling.is_technical:
            how = "with the decision marked as adverse or as favourable"
        rest = f"This names both ends, and leaves out the 80% rule. Run it again {how}."
        yield Card(title, [Paragraph(rest)], "alert")


@section("", Audit, place=4)
def backward_scores(audit: Audit, room: Room) -> Blocks:
    if audit.backward:  # Their decisions show it.
        return
    areas = backward_areas(audit)
    if backward := list(areas):
        title = f"Check this first: a higher “{backward[0]}” makes the outcome less likely."
        also = _likewise(backward[1:], room)
        why = (
            f"Its ROC AUC is {figure(areas[backward[0]])}, where chance gives 0.5.{also} This "
            "report takes a high score to predict the positive label, so turn one of them round."
        )
        yield Card(title, [Paragraph(why)], "alert")


@section("", Provenance, place=3)
def backward_decisions(data: Provenance, room: Room) -> Blocks:
    if not data.backward:
        return
    first, *others = data.backward
    outcome = f"“{positive_means(data, data.label)}”"
    title = f"Check this first: a positive “{first.model}” makes {outcome} less likely."
    why = (
        f"That outcome has a rate of {percent(first.if_positive)} after a positive decision, and "
        f"{percent(first.if_negative)} after a negative one."
        f"{_likewise([other.model for other in others], room)} Error rates, accuracy and "
        "calibration take the one to predict the other, so they read backward. Unless the decision "
        "itself changes the outcome, make the other outcome the positive label"
        f"{room.telling.option('--label-positive')}."
    )
    yield Card(title, [Paragraph(why)], "alert")


def _likewise(models: Sequence[str], room: Room) -> str:
    return f" So it is with {room.telling.listed(models, ', ')}." if models else ""


@section("", Provenance, place=7)
def unequal_shares(data: Provenance, room: Room) -> Blocks:
    """Models that are cut at one share may not meet at it, where many people tie."""
    by_share: dict[str, dict[str, float]] = {}
    for each in data.cutoffs or ():
        by_share.setdefault(each.model.rpartition(":")[2], {})[each.model] = each.share
    for shares in by_share.values():
        ends = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
        if shares[ends[1]] - shares[ends[0]] > _UNEQUAL_SHARES:
            selected = joined([f"{model} selects {percent(shares[model])}" for model in ends])
            why = f"Many people tie at a cut-off, so {selected}. Selecting fewer narrows most gaps."
            yield Card("The models do not select the same share.", [Paragraph(why)], "alert")
            return
