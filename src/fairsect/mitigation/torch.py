"""The fairness penalty as a torch module, for minibatch training in a loop of your own.

One minibatch holds too few rows of a small subgroup to estimate its rate. So the penalty of
`penalty.py` is computed on an exponential moving average of the subgroups' counts, as in the
stochastic training of Foulds et al. (2020), "An Intersectional Definition of Fairness".
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Subgroups
from fairsect.meta import MetaMetric
from fairsect.meta.part import checked_number
from fairsect.mitigation.goal import Goal
from fairsect.mitigation.penalty import Penalty, Target, logit_vector
from fairsect.sources.row_arrays import check_length, subgroups_of_rows

try:
    import torch
    from torch import Tensor
except ImportError:
    raise FairsectError(
        "PyTorch is not installed.", "install fairsect with its torch extra, or pip install torch."
    ) from None

__all__ = ["FairnessPenalty"]


class RunningTotals(torch.nn.Module):
    """A bias-corrected exponential moving average of each cell's totals, over minibatches.

        sums   ← (1 − ρ)·sums   + ρ·(total / batch's weight)·batch
        filled ← (1 − ρ)·filled + ρ

    The average is sums / filled. As in Adam, the division removes the bias toward the initial
    zeros. Totals are shaped (2, subgroup, label): the selected weight, and then the total weight.
    """

    sums: Tensor
    filled: Tensor

    def __init__(self, subgroups: int, total: float, rho: float) -> None:
        """`total` is the training set's weight, to which each batch is scaled up."""
        super().__init__()
        self.total = total
        self.rho = checked_number(rho, lambda r: 0 < r <= 1, "rho", "above 0 and at most 1")
        self.register_buffer("sums", torch.zeros(2, subgroups, 2))
        self.register_buffer("filled", torch.zeros(()))

    def update(self, batch: Tensor) -> Tensor:
        """Add a batch's totals to the average, and return the average with the batch's gradient."""
        weight = batch[1].sum().detach()
        if weight > 0:
            batch = batch * (self.total / weight)
        if not batch.isfinite().all():
            return batch  # Keep NaN out of the average, where it would stay for good.
        sums = (1 - self.rho) * self.sums.to(batch) + self.rho * batch.detach()
        filled = (1 - self.rho) * self.filled.to(batch) + self.rho
        # Update in place: DataParallel discards its replicas, and keeps only shared storage.
        self.sums.copy_(sums)
        self.filled.copy_(filled)
        # Straight-through estimator: the value is the average, and the gradient is that of the
        # whole batch, not scaled down by ρ.
        return sums / filled + (batch - batch.detach())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Move the buffers with the model, but not to half precision, which loses counts."""

        def cast(counts: Tensor) -> Tensor:
            moved = fn(counts)
            return moved if moved.element_size() >= 4 else counts.to(moved.device)

        super()._apply(cast, recurse)  # type: ignore[no-untyped-call]
        return self


class FairnessPenalty(RunningTotals):
    """The penalty max(0, score − tolerance). Multiply it by a strength, and add it to your loss.

    It is the penalty of `fairsect.mitigation.fair_objective`, on running totals over minibatches.
    They are buffers, updated in place. So under `DataParallel` or `DistributedDataParallel` they
    follow the first replica's batches, as batch normalisation's statistics do.

    Args:
        sensitive_features: The attributes of all the training rows, as for `fairsect.score`.
        meta: The meta-metric, as a name or an object.
        metric: The base metric, which must be a rate of decisions.
        tolerance: The score up to which there is no penalty.
        target: Penalise the score of the "decisions", or of the "probabilities".
        reference: The subgroup for one-vs-reference.
        rho: The weight of each new batch in the running totals. Use 1 for full batches.

    Attributes:
        codes: Each training row's subgroup. Put it in your data set beside the features.

    Raises:
        FairsectError: An argument is invalid, or there is only one subgroup.

    Examples:
        All of a and none of b are selected. Smoothed by one person at the pooled ½, the rates are
        3.5/4 and 0.5/4.

        >>> import torch
        >>> from fairsect.mitigation.torch import FairnessPenalty
        >>> penalty = FairnessPenalty(list("aaabbb"), meta="max:one-vs-all")
        >>> logits = torch.tensor([9.0, 9, 9, -9, -9, -9])
        >>> round(penalty(logits, penalty.codes).item(), 2)
        0.75
    """

    def __init__(
        self,
        sensitive_features: Any,
        *,
        meta: str | MetaMetric,
        metric: str = "selection_rate",
        tolerance: float = 0.0,
        target: Target = "decisions",
        reference: object = None,
        rho: float = 0.1,
    ) -> None:
        if isinstance(sensitive_features, Tensor):
            sensitive_features = sensitive_features.cpu().numpy()
        codes, subgroups = subgroups_of_rows(sensitive_features)
        if len(subgroups) < 2:
            raise FairsectError("there is only one subgroup.", "check sensitive_features.")
        super().__init__(len(subgroups), len(codes), rho)
        self.penalty = Penalty.of(Goal.read(metric, meta, reference), subgroups, tolerance, target)
        self.codes = torch.from_numpy(codes.astype(np.int64))

    @property
    def subgroups(self) -> Subgroups:
        """The subgroups, whose `keys` are in the order of their codes."""
        return self.penalty.subgroups

    def forward(
        self,
        logits: Tensor,
        subgroups: Tensor,
        y_true: Tensor | None = None,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        """The penalty on the running totals or, in eval mode, on this batch alone.

        Args:
            logits: The positive class's logit for each row, not its probability.
            subgroups: Each row's subgroup, from `codes`.
            y_true: 1 or 0 for each row. Not needed for a selection rate.
            sample_weight: A weight for each row.

        Returns:
            A scalar, whose gradient is that of this batch.

        Raises:
            FairsectError: The labels are needed, the lengths differ, or a value is out of range.
        """
        if y_true is None and any(metric.label != "none" for metric in self.penalty.metrics):
            raise FairsectError(f"{self.penalty.metrics[0].name} needs the labels.", "pass y_true.")
        logits = logit_vector(logits)
        codes = _column("subgroups", subgroups, logits, default=0).long()
        labels = _column("y_true", y_true, logits, default=0)
        weights = _column("sample_weight", sample_weight, logits, default=1).to(logits.dtype)
        count = len(self.subgroups)
        if ((codes < 0) | (codes >= count) | ((labels != 0) & (labels != 1))).any():
            raise FairsectError(
                "a subgroup or a label is out of range.",
                f"give subgroups from 0 to {count - 1}, as in `codes`, and labels of 0 or 1.",
            )
        totals = self.penalty.cell_totals(logits, 2 * codes + labels.long(), weights)
        selected, everyone = self.update(totals) if self.training else totals
        penalty: Tensor = self.penalty(selected, everyone)
        return penalty


def _column(name: str, values: Any, logits: Tensor, default: int) -> Tensor:
    """Return one value per logit, on the logits' device. None gives every row the default."""
    if values is None:
        return torch.full_like(logits, default)
    tensor = torch.as_tensor(values, device=logits.device).reshape(-1)
    check_length(name, len(tensor), len(logits))
    return tensor
