"""Everything that a report's JSON asserts to be more than chance, and whether it is true."""

from dataclasses import dataclass, field

from statistical.truth import ZERO, breaks, is_on_side, may_break, true_rates

# `gap_allowed` is about the subgroups with this share of the people, or else the largest few.
_COVERED_SHARE, _COVERED_OTHERWISE = 0.05, 3


@dataclass(frozen=True)
class Claim:
    # Where it stands in the JSON.
    source: str
    is_true: bool
    # The group that it names, if any.
    key: dict = field(default_factory=dict)


def of_audit(report, population):
    for result, rates in _results(report, population):
        where = ", ".join(filter(None, (rates.model, rates.metric, rates.job)))
        for claim in (*_gaps(result, rates), *_impact(result, rates), *_risks(result, rates)):
            yield Claim(f"{claim.source} ({where})", claim.is_true, claim.key)
    for adjusted, name in ((False, "comparisons"), (True, "pooled_comparisons")):
        for comparison in over_all_jobs(report, name):
            yield from _changes(comparison, population, adjusted)


def of_search(report, population):
    for group in report["groups"]:
        gap = _rates_of(group, population).gap(group["key"])
        yield Claim(f"groups ({group['metric']})", is_on_side(gap, group["side"]), group["key"])


def of_check(report, population, rules):
    """A fail claims that the rule is broken, and that the subgroups it names are out of line."""
    for rule, judged in zip(rules, report["rules"], strict=True):
        if judged["verdict"] == "fail":
            yield Claim("fail", breaks(population, rule))
            for group in (group for case in judged["cases"] for group in case["failing"] or ()):
                yield Claim("failing", may_break(population, rule, group["key"]), group["key"])


def of_hiring(report, population):
    for adjusted, name in ((False, "tables"), (True, "across_jobs")):
        rates = true_rates(population, adjusted=adjusted)
        for table in report.get(name) or ():
            for category in table["categories"]:
                if category.get("significant_among_all"):
                    gap = rates.value(category["key"]) - rates.value(table["reference"])
                    yield Claim(f"significant_among_all ({name})", abs(gap) > ZERO, category["key"])
                if clear := category.get("clear_gap"):
                    gap = rates.value(clear["against"]) - rates.value(category["key"])
                    yield Claim(f"clear_gap ({name})", gap > ZERO, category["key"])


def gaps_allowed(report, population):
    """For each result over all the jobs that has one: its metric, `gap_allowed` and true gap."""
    for result, rates in _results(report, population):
        if result["gap_allowed"] is not None and not rates.job:
            true_gap = max(abs(rates.gap(subgroup["key"])) for subgroup in covered(result))
            yield result["metric"], float(result["gap_allowed"]), true_gap


def covered(result):
    """The subgroups that `gap_allowed` is about."""
    valued = [subgroup for subgroup in result["subgroups"] if subgroup["value"] is not None]
    valued.sort(key=lambda subgroup: -subgroup["people"])
    least = _COVERED_SHARE * sum(subgroup["people"] for subgroup in valued)
    large = [subgroup for subgroup in valued if subgroup["people"] >= least]
    return large if len(large) >= 2 else valued[:_COVERED_OTHERWISE]


def over_all_jobs(report, name):
    return [part for part in report.get(name) or () if not part["stratum"]]


def findings_of(result):
    """Those at the worse end, and any at the other."""
    return [*result["findings"], *filter(None, [result.get("other_end")])]


def _results(report, population):
    for adjusted, name in ((False, "results"), (True, "pooled")):
        for result in report.get(name) or ():
            yield result, _rates_of(result, population, adjusted)


def _rates_of(scope, population, adjusted=False):
    job = scope["stratum"].get("job")
    return true_rates(population, scope["model"], scope["metric"], job, adjusted)


def _gaps(result, rates):
    if result["conclusion"] == "gap":
        yield Claim("conclusion", rates.differ)
    for finding in findings_of(result):
        for key in [finding["key"], *finding["also"]] if finding["clear"] else ():
            yield Claim("findings", is_on_side(rates.gap(key), finding["side"]), key)
    hidden = result.get("hidden_intersection") or {}
    for source, group in (
        ("most_affected", result["most_affected"]),
        ("hidden", hidden.get("group")),
    ):
        if group and group["clear"]:
            yield Claim(source, is_on_side(rates.gap(group["key"]), result["worse"]), group["key"])
    if (result.get("disagreement") or {}).get("clear"):
        # A harm is a share of the good decisions, so in points it does differ between the jobs.
        yield Claim("disagreement", rates.differ)


def _impact(result, rates):
    """Adverse impact is false if the group is in truth no worse off than the reference."""
    for level in (result, *(result.get("subsets") or ())):
        for group in level["subgroups"]:
            if group.get("adverse_impact") or group.get("four_fifths") == "breach":
                gap = rates.value(group["key"]) - rates.value(level["impact_reference"]["key"])
                yield Claim("adverse_impact", is_on_side(gap, result["worse"]), group["key"])


def _risks(result, rates):
    if not (calibration := result.get("calibration")):
        return
    gaps = true_rates(rates.population, rates.model, "calibration_gap", rates.job)
    for group in (calibration["overall"], *calibration["subgroups"]):
        if how := group["miscalibrated"]:
            gap = gaps.value(group["key"])
            side = "higher" if how == "overstated" else "lower"
            is_true = abs(gap) > ZERO if how == "uneven" else is_on_side(gap, side)
            yield Claim("miscalibrated", is_true, group["key"])
        if group["stands_out"]:
            yield Claim("stands_out", gaps.differ, group["key"])


def _changes(comparison, population, adjusted):
    def rates_under(model):
        return _rates_of(comparison | {"model": model}, population, adjusted)

    metric = comparison["metric"]
    for lead in comparison["clearly_fairer"]:
        # Only one subgroup is ever harmed, so all the meta-metrics order the models alike.
        is_true = rates_under(lead["fairer"]).spread < rates_under(lead["than"]).spread - ZERO
        yield Claim(f"clearly_fairer ({metric})", is_true)
    for pair in comparison["subgroup_changes"]:
        new, old = rates_under(pair["model"]), rates_under(pair["baseline"])
        for change in (*pair["gained"], *pair["lost"], *pair["moved"]):
            key, side = change["key"], "higher" if change["value"] > 0 else "lower"
            is_true = is_on_side(new.value(key) - old.value(key), side)
            yield Claim(f"subgroup_changes ({metric})", is_true, key)
