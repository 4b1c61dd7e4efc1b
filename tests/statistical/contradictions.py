"""Where an answer disagrees with itself. All that the suite knows of the wording is here."""

import re

from statistical.claims import covered, findings_of, over_all_jobs

ALL_CLEAR = re.compile(
    r"nothing here calls for action|no action|no (bias|discrimination)|nothing to worry"
    r"|\b(is|are) (fair|unbiased|well calibrated)\b(?! for)",
    re.IGNORECASE,
)
NO_FINDING = re.compile(r"no clear (gap|difference|sign)|no group (differs|is clearly)", re.I)
SIDES = {
    "lower": re.compile(r"less often|less likely|\blower\b|understates"),
    "higher": re.compile(r"more often|more likely|\bhigher\b|overstates"),
}
REMAINS_POSSIBLE = re.compile(r"Not ruled out")
EVIDENCE_OF_IMPACT = re.compile(r"There is evidence of adverse impact")
GAP_IN_A_JOB = re.compile(r"for single values of job: \d+ with a clear gap")
BEST_MODEL = re.compile(r"is the best choice|Choose between|Choose which")
GROUP_NAMES = re.compile(r"\b(Female|Male|White|Black|Hispanic|Asian)\b")

_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def headline(answer):
    """The first lines, up to the first point or table."""
    first = re.split(r"\n(?=- |\s|$)|\n(?=.*\S  )", answer.text.strip())[0]
    return " ".join(first.split())


def in_any(answer):
    if found := ALL_CLEAR.search(_words(answer)):
        yield f"an all-clear: {found[0]}"
    if answer.status != _STATUS[answer.json.get("verdict", "pass")]:
        yield f"exit status {answer.status}"


def in_audit(answer):
    report = answer.json
    results = [*over_all_jobs(report, "pooled"), *over_all_jobs(report, "results")]
    for result in results:
        yield from _in_result(result)
    if report["comparisons"]:
        yield from _in_comparison(answer)
        return
    is_gap_in_a_job = any(r["stratum"] and r["conclusion"] == "gap" for r in report["results"])
    if GAP_IN_A_JOB.search(_words(answer)) and not is_gap_in_a_job:
        yield "the text has a gap in some job, and the JSON has none"
    conclusions = {result["conclusion"] for result in results}
    sides = [side for result in results for side in _clear_sides(result)]
    if NO_FINDING.match(headline(answer)) and "gap" in conclusions:
        yield "the headline finds nothing, and a conclusion is gap"
    yield from _in_named_group(answer, sides)
    if (
        conclusions == {"no_clear_gap"}
        and not sides
        and not REMAINS_POSSIBLE.search(_words(answer))
    ):
        yield "no word of how large a gap remains possible"


def in_search(answer):
    groups = answer.json["groups"]
    if NO_FINDING.match(headline(answer)) and any(group["worse_off"] for group in groups):
        yield "the headline finds nothing, and a group is worse off"
    yield from _in_named_group(answer, [(group["key"], group["side"]) for group in groups])


def in_check(answer):
    verdict, rules = answer.json["verdict"], answer.json["rules"]
    if not headline(answer).startswith(verdict.upper()):
        yield f"the verdict is {verdict}, and the headline is not"
    cases = {case["verdict"] for rule in rules for case in rule["cases"]}
    if verdict != max(cases, key=["pass", "inconclusive", "fail"].index):
        yield f"the verdict is {verdict}, and its cases' are {sorted(cases)}"
    if verdict == "pass" and any(case["failing"] for rule in rules for case in rule["cases"]):
        yield "a pass names a failing subgroup"


def in_hiring(answer):
    tables = (*answer.json["tables"], *answer.json["across_jobs"])
    readings = {category["reading"] for table in tables for category in table["categories"]}
    gaps = [c["clear_gap"] for table in tables for c in table["categories"] if "clear_gap" in c]
    is_read_so = "below_and_significant" in readings or any(g["impact_ratio"] < 0.8 for g in gaps)
    if says_adverse_impact(answer) and not is_read_so:
        yield "the headline finds adverse impact, and no category is read so"


def says_adverse_impact(answer):
    return bool(EVIDENCE_OF_IMPACT.search(headline(answer)))


def prefers_a_model(answer):
    return bool(BEST_MODEL.search(headline(answer)))


def _words(answer):
    return " ".join(answer.text.split())


def _in_result(result):
    metric, conclusion, allowed = result["metric"], result["conclusion"], result["gap_allowed"]
    if conclusion != "gap" and any(finding["clear"] for finding in result["findings"]):
        yield f"a clear finding, and the conclusion {conclusion} ({metric})"
    if (conclusion == "no_clear_gap") == (allowed is None):
        yield f"the conclusion {conclusion}, and gap_allowed {allowed} ({metric})"
    if allowed is not None and metric.endswith("_rate"):
        # A subgroup is at least as far from everyone else as from the overall rate.
        seen = max(abs(subgroup["value"] - result["overall"]) for subgroup in covered(result))
        if seen > float(allowed):
            yield f"a gap that was seen is above gap_allowed ({metric})"


def _in_comparison(answer):
    comparisons = (*answer.json["comparisons"], *answer.json.get("pooled_comparisons", ()))
    leads = {(lead["fairer"], lead["than"]) for c in comparisons for lead in c["clearly_fairer"]}
    said = re.findall(r"(\w+) is clearly (fairer|less fair) than (\w+)", _words(answer))
    for model, how, other in said:
        pair = (model, other) if how == "fairer" else (other, model)
        if model in ("old", "new") and pair not in leads:
            yield f"{model} is called {how} than {other}, and not in the JSON"


def _clear_sides(result):
    """Each group that the JSON puts clearly on one side, with that side."""
    for finding in findings_of(result):
        if finding["clear"]:
            yield finding["key"], finding["side"]
    hidden = result.get("hidden_intersection") or {}
    for group in (result["most_affected"], hidden.get("group")):
        if group and group["clear"]:
            yield group["key"], result["worse"]
    for level in (result, *(result.get("subsets") or ())):
        yield from (
            (g["key"], result["worse"]) for g in level["subgroups"] if g.get("adverse_impact")
        )
    if calibration := result.get("calibration"):
        for group in (calibration["overall"], *calibration["subgroups"]):
            if how := group["miscalibrated"]:
                yield group["key"], "higher" if how == "overstated" else "lower"


def _in_named_group(answer, sides):
    """A headline that puts one group on one side must have that from the JSON."""
    named = set(GROUP_NAMES.findall(headline(answer)))
    said = [side for side, words in SIDES.items() if words.search(headline(answer))]
    if not named or len(said) != 1:
        return
    if not any(named == set(key.values()) - {None} and [side] == said for key, side in sides):
        yield "the headline's group or direction is not in the JSON"
