"""The public functions that take data: tabulate, audit, search and check."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple
from fairsect.api.inputs import Input
from fairsect.api.outputs import Outputs
from fairsect.api.reports import CheckReport, Report, SearchReport
from fairsect.api.signatures import repeatable, takes
from fairsect.auditing.audit import audit_table
from fairsect.auditing.distributions import Epsilon, epsilon_over
from fairsect.auditing.search import search_table
from fairsect.auditing.settings import read_settings
from fairsect.metrics.catalogue import read_metrics, require_rate
from fairsect.options.declarations import (
    AuditCall,
    CheckCall,
    ScoreOptions,
    SearchCall,
    TabulateCall,
)
from fairsect.options.mechanism import Given
from fairsect.policy.check import check_table, policy_settings
from fairsect.policy.overrides import Overrides
from fairsect.render.command import command_line
from fairsect.table.sums import Table


@takes(TabulateCall)
def tabulate(call: TabulateCall, given: Given) -> Table:
    """Read the rows once into a table of sums, which can be added, rolled up and audited.

    Returns:
        The table, which the other functions take in place of the rows.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
        >>> table = fairsect.tabulate(rows, sensitive="sex", prediction="hired")
        >>> int((table + table).people.sum())
        8
    """
    for each in read_metrics(call.metric):
        if each.needs_rows:
            raise FairsectError(
                f"{each.name} needs the rows, so no table of sums can keep it.", "audit the rows."
            )
    return Input(call.data, given, call.metric, of_scores=True).read(only_sums=True)


@takes(AuditCall)
def audit(call: AuditCall, given: Given) -> Report:
    """Each subgroup's rate, and the fairness score under each meta-metric.

    Returns:
        The report, with one result for each model, base metric, stratum and class.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": ["F", "F", "M", "M"], "hired": [1, 0, 1, 1]}
        >>> gap = "max:one-vs-all"
        >>> report = fairsect.audit(rows, sensitive="sex", prediction="hired", meta=gap)
        >>> [result] = report.results
        >>> [subgroup.value for subgroup in result.subgroups], result.scores[0].value
        ([0.5, 1.0], 0.5)
    """
    source = Input(call.data, given, call.metric, of_scores=True)
    settings = read_settings(source.design, **{**source.outcome_options, **given})
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    table = source.read()
    if table.design.band_metrics != source.design.band_metrics:  # The scores are no probabilities.
        settings = read_settings(table.design, **given)
    analyse = partial(audit_table, settings=settings)
    return outputs.write(Report._of(analyse, table, settings, command_line("audit", call, given)))


@takes(SearchCall)
def search(call: SearchCall, given: Given) -> SearchReport:
    """The groups whose rate really differs from everyone else's, strongest first.

    The p-values are corrected for every group that was tried, over all models, metrics and strata.
    It takes only the base metrics that are rates of decisions.

    Returns:
        The report, whose `groups` are those that chance does not explain.

    Raises:
        FairsectError: If an option is wrong, or the data cannot be read as the options say.

    Examples:
        >>> import fairsect
        >>> rows = {"site": list("aabbcc"), "hired": [1, 0] * 3, "n": [10, 90, 50, 50, 50, 50]}
        >>> report = fairsect.search(rows, sensitive="site", prediction="hired", count="n")
        >>> report.groups[0].key
        {'site': 'a'}
    """
    require_rate(call.metric, "the search takes")
    source = Input(call.data, given)
    settings = replace(
        read_settings(source.design, **{**source.outcome_options, **given}), metas=()
    )
    outputs = Outputs(call.json, call.html, inputs=source.parts)
    analyse = partial(search_table, settings=settings, depth=call.depth)
    command = command_line("search", call, given)
    return outputs.write(SearchReport._of(analyse, source.read(), settings, command))


@takes(CheckCall)
def check(call: CheckCall, given: Given) -> CheckReport:
    """Whether a model meets a policy.

    An option that is given replaces the policy's own, and `baseline` that of every rule too. The
    report says so. One that is not given is the policy's, or else has its default.

    Returns:
        The report, whose `verdict` is pass, fail or inconclusive. It is true only for a pass.

    Raises:
        FairsectError: If the policy or an option is wrong, or the data cannot be read as they say.

    Examples:
        >>> import fairsect
        >>> rows = {"sex": list("FFMM"), "hired": [1, 0, 1, 0], "n": [10, 90, 90, 10]}
        >>> rule = {"metric": "selection_rate", "meta": "max:one-vs-all", "at_most": 0.2}
        >>> policy = {"sensitive": "sex", "rule": [rule | {"rationale": "Equal access."}]}
        >>> fairsect.check(rows, policy, prediction="hired", count="n").verdict
        'fail'
    """
    overrides = Overrides.of(repeatable(call.policy), given)
    applied = overrides.policy
    source = Input(call.data, applied.options, applied.metrics, calibrates=True)
    settings = policy_settings(applied, source.design, source.outcome_options)
    overrides.refuse_unused_reference(settings)
    inputs, others = [*source.parts, call.policy], {"markdown": call.markdown}
    outputs = Outputs(call.json, call.html, inputs=inputs, others=others)
    needs_a_new_file = isinstance(call.policy, Mapping) or overrides.removes_an_option
    named = "YOUR-POLICY.toml" if needs_a_new_file else str(call.policy)
    command = command_line("check", call, {**given, "policy": named})
    analyse = partial(check_table, policy=applied, settings=settings, notes=[*overrides.notes()])
    report = CheckReport._of(analyse, source.read(), settings, command)
    overrides.refuse_unjudged_models(report.unjudged_models)
    return outputs.write(report)


def differential_fairness(
    tables: Table | Iterable[Table],
    *,
    metric: str = "selection_rate",
    smoothing: float = 0.0,
    model: str | None = None,
    min_size: int = ScoreOptions.min_size,
) -> Epsilon:
    """ε over a set of distributions: the largest in any of the tables, which are never pooled.

    Args:
        tables: One table of sums for each distribution, from `tabulate` with the same options.
        metric: The base metric, whose outcomes are compared.
        smoothing: The c of the smoothed estimate.
        model: Which model, where the tables hold several.
        min_size: Leave out subgroups whose denominator holds fewer people.

    Returns:
        ε, which is 0 at parity, and where it was found.

    Raises:
        FairsectError: If the tables were not read alike, or lack the metric or the model.

    Examples:
        F is hired at 1/4 and M at 1/2, so ε is log 2.

        >>> import fairsect
        >>> rows = {"sex": list("FFFFMM"), "hired": [1, 0, 0, 0, 1, 0]}
        >>> table = fairsect.tabulate(rows, sensitive="sex", prediction="hired")
        >>> round(fairsect.differential_fairness([table]).value, 4)
        0.6931
    """
    return epsilon_over(as_tuple(tables), metric, smoothing, model, min_size)
