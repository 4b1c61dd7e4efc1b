"""Where a model's gaps come from."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fairsect._core.saving import StrPath
from fairsect._core.text import whole_number
from fairsect.analyses.explain import answer
from fairsect.analyses.explain.answer import (
    gap_answer,
    gap_method,
    gap_of_each,
    many_rows_are_withheld,
)
from fairsect.analyses.explain.exports import explanation_long_table
from fairsect.analyses.explain.results import Explanation
from fairsect.analyses.explain.suppression import withheld_explanation
from fairsect.options.declarations import PAGE_HIDE_BELOW, ScoreOptions
from fairsect.render.blocks import Words
from fairsect.render.exports import LongTable
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Audience, Outputs, Shareable

# TreeSHAP takes about a second for these, on a hundred trees.
MAX_ROWS = 2000


OUTLINE: Outline[Explanation] = Outline(
    summary=[many_rows_are_withheld, gap_answer, gap_of_each, gap_method]
)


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
        return answer.TITLE, answer.summary(replace(content, rows=self.rows))

    def _long_table(self) -> LongTable:
        return explanation_long_table(self)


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
    """Each subgroup's gap in mean score, split by feature, with the features that may be proxies.

    It describes the model as it is. A part is not what would change without that feature, since
    others often carry the same information.

    Args:
        model: A fitted linear model, or a LightGBM or XGBoost model or booster, alone or in a
            Pipeline or a search. Or else the contributions.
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
            The gaps are always of all the rows.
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
        The score is 2·hours + years. Women's hours are 1 below everyone's, and their years level.

        >>> import fairsect, pandas as pd
        >>> from sklearn.linear_model import LinearRegression
        >>> X = pd.DataFrame({"hours": [1, 1, 3, 3], "years": [0, 1, 0, 1]})
        >>> model = LinearRegression().fit(X, 2 * X.hours + X.years)
        >>> women, _ = fairsect.explain(model, X, sensitive_features=list("FFMM")).subgroups
        >>> round(women.gap, 6), women.parts[0].feature, round(women.parts[0].value, 6)
        (-2.0, 'hours', -2.0)
    """
    # It loads scikit-learn.
    from fairsect.analyses.explain.compute import explain_gaps, scored_rows

    given = {"confidence": confidence, "seed": seed, "hide_below": hide_below}
    given |= {"adverse": adverse, "favourable": favourable}
    options, outputs = ScoreOptions.read(given), Outputs(json, html, inputs=())
    max_rows = None if max_rows is None else whole_number(max_rows, "max_rows", least=1)
    scored = scored_rows(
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
        found = withheld_explanation(analyse, scored, options.hide_below) or analyse(scored)
        return outputs.write(ExplainReport(**vars(found)))
    # It is made now, since the model or the rows may have changed by the time of a page.
    for_a_page = withheld_explanation(analyse, scored, PAGE_HIDE_BELOW)
    return outputs.write(ExplainReport(**vars(analyse(scored)), _for_a_page=for_a_page))
