"""`fairsect.explain` and its report: where the gaps in a model's mean score come from.

`explain` reads the options, and has `compute` decompose each subgroup's gap into the features' mean
contributions (linear terms, TreeSHAP values, or the user's own). `ExplainReport` adds the output
formats to that result.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fairsect._core.saving import StrPath
from fairsect._core.text import whole_number
from fairsect.analyses.explain.results import Explanation
from fairsect.analyses.explain.sections import OUTLINE, TITLE, subtitle
from fairsect.options.declarations import PAGE_HIDE_BELOW, ScoreOptions
from fairsect.render.blocks import Words
from fairsect.render.exports import Frame, LongTable, Row, figures_of
from fairsect.reporting.documents import Audience, Outputs, Shareable

# The columns of the frames of "parts" and of "subgroups".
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

# The default sample size for TreeSHAP, which takes about a second on this many rows and 100 trees.
MAX_ROWS = 2000


@dataclass(frozen=True, repr=False)
class ExplainReport(Shareable, Explanation):
    """What `fairsect.explain` returns. Its frames have rows of "parts" or of "subgroups".

    Examples:
        >>> import fairsect
        >>> shap_values, sex = [[1, 2], [1, 0], [-1, 0], [-1, 0]], list("MMFF")
        >>> report = fairsect.explain(shap_values, sensitive_features=sex)
        >>> report.to_pandas("subgroups")["gap"].tolist()
        [-1.5, 1.5]
    """

    _outline = OUTLINE

    # The explanation without the small subgroups, or None if the public may see all of this one.
    _for_a_page: Explanation | None = field(default=None, compare=False)

    def _content(self, audience: Audience) -> Explanation:
        if audience is Audience.PUBLIC and self._for_a_page is not None:
            return self._for_a_page
        return self

    def _heading(self, content: Explanation) -> tuple[str, Words]:
        # The subtitle counts every row that was read, including the withheld ones.
        return TITLE, subtitle(replace(content, rows=self.rows))

    def _long_table(self) -> LongTable:
        """Return a row for each subgroup, and a row for each feature's part of its gap."""
        rows = []
        for subgroup in self.subgroups:
            figures = figures_of(subgroup)
            rows.append(Row("subgroups", figures, subgroup.key))
            rows += (Row("parts", vars(part) | figures, subgroup.key) for part in subgroup.parts)
            if not subgroup.parts:  # A withheld subgroup has no parts, but must not disappear.
                rows.append(Row("parts", figures, subgroup.key))
        frames = {
            "parts": Frame(attributes=self.sensitive, figures=_PART_FIGURES),
            "subgroups": Frame(attributes=self.sensitive, figures=_SUBGROUP_FIGURES),
        }
        return LongTable(frames, rows)


def explain(
    model: Any = None,
    X: Any = None,
    *,
    sensitive_features: Any,
    contributions: Any = None,
    sample_weight: Any = None,
    pos_label: object = None,
    adverse: bool = False,
    favourable: bool = False,
    max_rows: int | None = MAX_ROWS,
    confidence: float = ScoreOptions.confidence,
    seed: int = ScoreOptions.seed,
    hide_below: int | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
) -> ExplainReport:
    """Split each subgroup's gap in mean score among the features, and mark possible proxies.

    A gap is the subgroup's mean score minus everyone's. A feature's part of the gap is the same
    difference in that feature's contribution to the score: coefficient times value for a linear
    model, or the TreeSHAP value for a booster. A possible proxy is a feature that alone separates
    the subgroup from everyone else, with a significant cross-fitted AUC of at least 0.6.

    The result describes the model as it is. A part is not what would change without that feature,
    since other features often carry the same information.

    Args:
        model: A fitted linear model, or a LightGBM or XGBoost model or booster, alone or in a
            Pipeline or a parameter search. The contributions may be passed here instead.
        X: The features, as the model takes them. With contributions, they are needed only to find
            proxies.
        sensitive_features: Each row's attributes, as for `fairsect.score`.
        contributions: For any other model: what each feature adds to each row's score, such as
            SHAP values. An array or a frame shaped (row, feature), or a `shap.Explanation`.
        sample_weight: A weight for each row.
        pos_label: The class whose score is explained. By default, the positive class of one of
            fairsect's classifiers, and otherwise the last of two.
        adverse: A high score harms the person, so the subgroups that score highest come first.
        favourable: A high score is good for the person. Without either, that is assumed unless the
            class sounds like a harm.
        max_rows: A booster's parts are estimated from about this many rows, or from all with None.
            The gaps always use all the rows.
        confidence: The level of the intervals and tests.
        seed: Fixes the random draws.
        hide_below: Withhold the figures of subgroups of fewer people. The default is 5 in HTML and
            Markdown, else 0.
        json: Where to write the JSON.
        html: Where to write the page.

    Returns:
        The report. Each of its `subgroups` has a `gap`, and `parts` that add up to that.

    Raises:
        FairsectError: If the model is unfitted or of another kind, or the arrays do not pair up.

    Examples:
        The score is 2·hours + years. Women are 1 below the mean in hours, and at it in years.

        >>> import fairsect, pandas as pd
        >>> from sklearn.linear_model import LinearRegression
        >>> X = pd.DataFrame({"hours": [1, 1, 3, 3], "years": [0, 1, 0, 1]})
        >>> model = LinearRegression().fit(X, 2 * X.hours + X.years)
        >>> women, _ = fairsect.explain(model, X, sensitive_features=list("FFMM")).subgroups
        >>> round(women.gap, 6), women.parts[0].feature, round(women.parts[0].value, 6)
        (-2.0, 'hours', -2.0)
    """
    # These load scikit-learn, which is slow to import.
    from fairsect.analyses.explain.compute import explain_gaps, score_rows, withheld_explanation

    options = ScoreOptions.read(
        {
            "confidence": confidence,
            "seed": seed,
            "hide_below": hide_below,
            "adverse": adverse,
            "favourable": favourable,
        }
    )
    outputs = Outputs(json, html, inputs=())
    if max_rows is not None:
        max_rows = whole_number(max_rows, "max_rows", least=1)
    scored = score_rows(
        model,
        X,
        sensitive_features,
        contributions=contributions,
        sample_weight=sample_weight,
        pos_label=pos_label,
    )
    weighted = sample_weight is not None
    analyse = partial(explain_gaps, max_rows=max_rows, options=options, weighted=weighted)
    if options.hide_below is not None:
        explanation = withheld_explanation(analyse, scored, options.hide_below) or analyse(scored)
        return outputs.write(ExplainReport(**vars(explanation)))
    # Compute the public version now: the model or X may have changed before a page is written.
    public = withheld_explanation(analyse, scored, PAGE_HIDE_BELOW)
    return outputs.write(ExplainReport(**vars(analyse(scored)), _for_a_page=public))
