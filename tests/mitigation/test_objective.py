import numpy as np
import pandas as pd
import pytest
from samples import GAP, biased_rows
from scipy import optimize
from scipy.special import expit
from sklearn.metrics import log_loss

from fairsect import FairsectError
from fairsect.mitigation import FairLogisticRegression, fair_objective

X, Y, A = biased_rows(size=60)
LOGITS = X[:, :3].sum(axis=1)
WEIGHTS = pd.Series(np.linspace(0, 2, len(Y)))

targets = pytest.mark.parametrize("target", ["decisions", "probabilities"])
metrics = pytest.mark.parametrize("metric", ["selection_rate", "ppv", "equalized_odds"])


def objective(meta=GAP, **options):
    defaults = {"sensitive_features": A, "strength": 0.7, "sample_weight": WEIGHTS}
    return fair_objective(Y, meta=meta, **defaults | options)


@targets
def test_the_value_is_the_loss_plus_the_strength_times_the_excess_score(target):
    variance = np.cov(LOGITS, aweights=WEIGHTS, ddof=0) + 1e-4
    temperature = 0.2 * np.sqrt(variance / (1 + variance)) if target == "decisions" else 1
    selected = WEIGHTS * expit(LOGITS / temperature)
    sums = A.assign(k=selected, n=WEIGHTS).groupby(list(A)).sum()
    rates = (sums.k + sums.k.sum() / sums.n.sum()) / (sums.n + 1)
    penalty = (1 - 2e-4) * np.ptp(rates) - 0.05
    loss = log_loss(Y, expit(LOGITS), sample_weight=WEIGHTS)

    ours = objective(target=target, tolerance=0.05)
    assert (ours.loss(LOGITS), ours.penalty(LOGITS)) == pytest.approx((loss, penalty))
    assert (ours.value(LOGITS), ours(LOGITS)[0]) == pytest.approx([loss + 0.7 * penalty] * 2)


@targets
@metrics
def test_the_gradient_against_finite_differences(metric, target):
    ours = objective("l2:one-vs-all:size", metric=metric, target=target)
    numeric = optimize.approx_fprime(LOGITS, ours.value, 1e-7)
    assert ours(LOGITS)[1] == pytest.approx(numeric, abs=1e-6)


@targets
@metrics
@pytest.mark.parametrize("name", [GAP, "mutual-information", "differential-fairness=1"])
@pytest.mark.needs("torch")
def test_the_gradient_against_autograd(name, metric, target):
    import torch

    from fairsect.mitigation.torch import FairnessPenalty

    options = {"meta": name, "metric": metric, "target": target, "tolerance": 1e-4}
    ours, module = objective(**options), FairnessPenalty(A, **options).eval()
    value, gradient = ours(LOGITS)
    logits = torch.tensor(LOGITS, requires_grad=True)
    y, w = torch.tensor(Y, dtype=float), torch.tensor(WEIGHTS.to_numpy())
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, y, w / w.mean())
    for theirs in (loss + 0.7 * module(logits, module.codes, y, w), ours.value(logits)):
        assert theirs.item() == pytest.approx(value)
        assert torch.autograd.grad(theirs, logits)[0].numpy() == pytest.approx(gradient, abs=1e-8)


@metrics
@pytest.mark.needs("torch")
def test_at_a_share_the_penalty_is_that_of_the_logits_less_their_cutoff(metric):
    import torch

    options = {"meta": "l2:one-vs-all:size", "metric": metric}
    variance = np.cov(LOGITS, aweights=WEIGHTS, ddof=0)
    temperature = 0.2 * np.sqrt(variance / (1 + variance))
    cutoff = optimize.brentq(
        lambda c: np.average(expit((LOGITS - c) / temperature), weights=WEIGHTS) - 0.3, -9, 9
    )
    ours = objective(selection_share=0.3, **options)
    expected = objective(**options).penalty(LOGITS - cutoff)
    assert [ours.penalty(LOGITS + shift) for shift in (0, 5)] == pytest.approx(
        [expected] * 2, rel=1e-4
    )
    numeric = optimize.approx_fprime(LOGITS, ours.value, 1e-7)
    logits = torch.tensor(LOGITS, requires_grad=True)
    [automatic] = torch.autograd.grad(ours.value(logits), logits)
    assert ours(LOGITS)[1] == pytest.approx(numeric, abs=2e-6)
    assert ours(LOGITS)[1] == pytest.approx(automatic.numpy(), abs=1e-8)


def test_within_the_tolerance_the_gradient_is_that_of_the_loss():
    gradient = objective(tolerance=1)(LOGITS)[1]
    assert gradient == pytest.approx(WEIGHTS.to_numpy() / WEIGHTS.sum() * (expit(LOGITS) - Y))


def test_another_optimiser_reaches_the_linear_model():
    X, y, A = biased_rows(size=500)
    options = {"meta": "mutual-information", "strength": 3, "target": "probabilities"}
    ours, design = fair_objective(y, sensitive_features=A, **options), np.c_[X, np.ones(len(y))]

    def value_and_gradient(coefficients):
        value, gradient = ours(design @ coefficients)
        return value, design.T @ gradient

    found = optimize.minimize(value_and_gradient, np.zeros(5), jac=True).x
    model = FairLogisticRegression(C=1e9, tol=1e-9, **options).fit(X, y, sensitive_features=A)
    assert found == pytest.approx(np.append(model.coef_, model.intercept_), abs=1e-3)


def test_the_costs_of_hard_decisions_fall_on_the_cells_in_the_rate():
    """a's true positive rate is 3 of 3, and b's 1 of 3. Each gains a person at the pooled rate."""
    y, decisions = [1, 1, 1, 0] * 2, [1, 1, 1, 0, 1, 0, 0, 1]
    ours = fair_objective(y, sensitive_features=list("aaaabbbb"), meta=GAP, metric="tpr")
    penalty, costs = ours.costs(decisions)
    assert [ours.subgroups.keys[code] for code in ours.codes[3:5]] == [("a",), ("b",)]
    assert penalty == pytest.approx(2 / 4, abs=1e-3)
    assert costs == pytest.approx(np.array([[0, 1 / 4], [0, -1 / 4]]), abs=1e-3)


def test_a_constant_classifier_is_not_punished_for_unequal_sizes():
    ours = fair_objective(
        [0, 1] * 4,
        sensitive_features=list("aabbccdd"),
        meta="differential-fairness=1",
        sample_weight=[2, 1, 900, 100, 30, 30, 5000, 1],
    )
    assert [ours.costs([share] * 8)[0] for share in (0, 0.01, 1)] == [0, 0, 0]


def test_a_minibatch_is_the_objective_of_its_rows():
    rows = np.arange(10, 50)
    alone = fair_objective(
        Y[rows],
        sensitive_features=A.iloc[rows],
        sample_weight=WEIGHTS[rows],
        meta=GAP,
        strength=0.7,
    )
    assert objective().take(rows).value(LOGITS[rows]) == pytest.approx(alone.value(LOGITS[rows]))


@pytest.mark.parametrize("convert", [list, pd.Series, np.float32, lambda z: z[:, None]])
def test_logits_as_other_libraries_give_them(convert):
    assert objective()(convert(LOGITS))[1] == pytest.approx(objective()(LOGITS)[1], abs=1e-6)


def test_the_class_of_the_logits_is_never_guessed():
    words = np.where(Y, "approved", "denied")
    with pytest.raises(FairsectError, match="pos_label"):
        fair_objective(words, sensitive_features=A)
    named = fair_objective(words, sensitive_features=A, pos_label="approved")
    assert named.loss(LOGITS) == pytest.approx(log_loss(Y, expit(LOGITS)))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: objective()(LOGITS[1:]), "logits has 59 rows"),
        (lambda: objective()(X[:, :2]), r"shaped \(60, 2\)"),
        (lambda: objective().costs(LOGITS), "outside 0 to 1"),
        (lambda: objective().costs(np.nan * LOGITS), "missing"),
        (lambda: objective(strength=-1), "strength"),
        (lambda: objective(target="scores"), "target cannot be"),
        (lambda: objective(sensitive_features=["F"] * 60), "only one subgroup"),
        (lambda: objective(sensitive_features=None), "sensitive_features"),
        (lambda: objective(sample_weight=Y), "only one class"),
    ],
)
def test_bad_input(misuse, message):
    with pytest.raises(FairsectError, match=message):
        misuse()
