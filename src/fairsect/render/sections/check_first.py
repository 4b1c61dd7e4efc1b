"""What can turn a report's answer on its head, and so stands beside it."""

from fairsect.auditing.results import Audit, Provenance
from fairsect.auditing.search import Search
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.policy.check import Check
from fairsect.render.blocks import Blocks, Card, Paragraph
from fairsect.render.sections import Room, section
from fairsect.render.wording.notation import figure, joined, percent

# An area under this is no longer a poor model's, and shares that differ by this are not alike.
_BACKWARD, _UNEQUAL_SHARES = 0.4, 0.02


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
    areas = {
        result.model: result.overall
        for result in audit.results
        if result.base_metric == ROC_AUC and not result.stratum and result.overall is not None
    }
    if backward := [model for model, area in areas.items() if area < _BACKWARD]:
        title = f"Check this first: a higher “{backward[0]}” makes the outcome less likely."
        also = f" So it is with {room.telling.listed(backward[1:], ', ')}." * (len(backward) > 1)
        why = (
            f"Its ROC AUC is {figure(areas[backward[0]])}, where chance gives 0.5.{also} This "
            "report takes a high score to predict the positive label, so turn one of them round."
        )
        yield Card(title, [Paragraph(why)], "alert")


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
