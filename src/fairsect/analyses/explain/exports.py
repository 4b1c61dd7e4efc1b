"""An explanation as a long table, from which `to_pandas` and `to_csv` take their rows.

The table has two frames. "parts" has one row per subgroup and feature, with that feature's part of
the gap and its proxy test. "subgroups" has one row per subgroup, with its gap and interval.
"""

from fairsect.analyses.explain.results import Explanation
from fairsect.render.exports import Frame, LongTable, Row, figures_of

_PART_FIGURES = ("feature", "value", "reveals", "possible_proxy", "people", "gap", "withheld")
_SUBGROUP_FIGURES = (
    "people",
    "score",
    "gap",
    "low",
    "high",
    "clear",
    "rows_explained",
    "sampling_error",
    "withheld",
)


def explanation_long_table(explanation: Explanation) -> LongTable:
    """Return all of an explanation's figures, for frames of "parts" and of "subgroups"."""
    rows = []
    for subgroup in explanation.subgroups:
        figures = figures_of(subgroup)
        rows.append(Row("subgroups", figures, subgroup.key))
        rows += (Row("parts", vars(part) | figures, subgroup.key) for part in subgroup.parts)
        if not subgroup.parts:  # A withheld subgroup has no parts, but must not disappear.
            rows.append(Row("parts", figures, subgroup.key))
    frames = {
        "parts": Frame(attributes=explanation.sensitive, figures=_PART_FIGURES),
        "subgroups": Frame(attributes=explanation.sensitive, figures=_SUBGROUP_FIGURES),
    }
    return LongTable(frames, rows)
