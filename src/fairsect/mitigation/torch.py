"""The fairness penalty as a torch module, for a training loop of your own."""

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
    """An exponential moving average of the cells' totals, which one batch is too small to give."""

    sums: Tensor
    filled: Tensor

    def __init__(self, subgroups: int, total: float, rho: float) -> None:
        """`total` is the training set's weight, to which each batch is scaled up."""
        super().__init__()
        self.total = total
        self.rho = checked_number(rho, lambda r: 0 < r <= 1, "rho", "above 0 and at most 1")
        # The weight that is selected and all weight, by (subgroup, label).
        self.register_buffer("sums", torch.zeros(2, subgroups, 2))
        # The bias correction: how much of the average is data, and not the zeros it started from.
        self.register_buffer("filled", torch.zeros(()))

    def update(self, batch: Tensor) -> Tensor:
        """Take in a batch's totals, and return the running ones."""
        weight = batch[1].sum().detach()
        if weight > 0:
            batch = batch * (self.total / weight)
        if not batch.isfinite().all():
            return batch  # One bad step must not poison every later one.
        sums = (1 - self.rho) * self.sums.to(batch) + self.rho * batch.detach()
        filled = (1 - self.rho) * self.filled.to(batch) + self.rho
        # In place: DataParallel throws its replicas away, and keeps only what they share.
        self.sums.copy_(sums)
        self.filled.copy_(filled)
        # A straight-through estimator: the gradient is the whole batch's, not ρ times it.
        return sums / filled + (batch - batch.detach())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The counts follow a model to its device, but not to half precision, which loses them."""

        def cast(counts: Tensor) -> Tensor:
            moved = fn(counts)
            return moved if moved.element_size() >= 4 else counts.to(moved.device)

        super()._apply(cast, recurse)  # type: ignore[no-untyped-call]
        return self


class FairnessPenalty(RunningTotals):
    """max(0, score − tolerance) under any meta-metric. Multiply it by a strength, and add it.

    It is the penalty of `fairsect.mitigation.fair_objective`, on running totals over minibatches.
    They are buffers, updated in place. So under `DataParallel` or `DistributedDataParallel` they
    follow the first replica's batches, as batch normalisation's statistics do.

    Args:
        sensitive_features: Those of all the training rows, as for `fairsect.score`.
        meta: The meta-metric, as a name or an object.
        metric: The base metric, which must be a rate of decisions.
        tolerance: The score up to which there is no penalty.
        target: Penalise the score of the "decisions", or of the "probabilities".
        reference: The subgroup for one-vs-reference.
        rho: Each batch's share in the running totals. Use 1 for full batches.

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
        if y_true is None and any(m.label != "none" for m in self.penalty.metrics):
            raise FairsectError(f"{self.penalty.metrics[0].name} needs the labels.", "pass y_true.")
        logits = logit_vector(logits)

        def column(name: str, values: Any, default: int) -> Tensor:
            if values is None:
                return torch.full_like(logits, default)
            tensor = torch.as_tensor(values, device=logits.device).reshape(-1)
            check_length(name, len(tensor), len(logits))
            return tensor

        codes, labels = column("subgroups", subgroups, 0).long(), column("y_true", y_true, 0)
        weights = column("sample_weight", sample_weight, 1).to(logits.dtype)
        count = len(self.subgroups)
        if ((codes < 0) | (codes >= count) | ((labels != 0) & (labels != 1))).any():
            raise FairsectError(
                "a subgroup or a label is out of range.",
                f"give subgroups from 0 to {count - 1}, as in `codes`, and labels of 0 or 1.",
            )
        totals = self.penalty.totals(logits, 2 * codes + labels.long(), weights)
        penalty: Tensor = self.penalty(*(self.update(totals) if self.training else totals))
        return penalty
