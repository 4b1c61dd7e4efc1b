"""What every kind of rule has. The kinds are in kinds/, one to a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple, find, quote
from fairsect.auditing.settings import Settings
from fairsect.meta import MetaMetric
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.metric import Metric
from fairsect.policy.audited import Audited
from fairsect.policy.cases import Case
from fairsect.table.design import Design


def _canonical_name(metric: str) -> str:
    first, *others = read_metrics(metric)
    return "equalized_odds" if others else first.name


def _names(models: Any) -> Any:
    return list(models) if isinstance(models, tuple) else models


class Rule(BaseModel, ABC):
    """Its fields are the keys of a `[[rule]]`. Each one's description is the hint for a mistake."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )
    # The key that makes a rule of this kind.
    limit_key: ClassVar[str]
    # What to write in its place, if this kind cannot be judged on adjusted rates.
    instead_of_pooling: ClassVar[str | None] = None
    direction_hint: ClassVar[str] = (
        "at the top of the policy, write adverse = true if the positive decision harms the person, "
        "or favourable = true if it is good for them. As options, they are --adverse and "
        "--favourable."
    )

    name: Annotated[str, BeforeValidator(str)]
    metric: Annotated[str, AfterValidator(_canonical_name)] = Field(
        description='name the base metric, as in metric = "true_positive_rate".'
    )
    model: Annotated[
        str | Annotated[list[str], Field(min_length=1)] | None, BeforeValidator(_names)
    ] = Field(None, description='name one model or several, as in model = ["old", "new"].')
    pooled: bool | None = Field(
        None, description="write pooled = true to judge the rates pooled over the strata."
    )
    rationale: Annotated[str, AfterValidator(str.strip)] = Field(
        description="say in a sentence why this metric, meta-metric and limit fit the decision."
    )
    judge: Literal["interval", "estimate"] = Field(
        "interval", description='write "interval" or "estimate".'
    )

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return read_metrics(self.metric)

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        """The meta-metrics whose scores it needs."""
        return ()

    @property
    def baseline_model(self) -> str | None:
        """The model that it compares the others with."""
        return None

    @property
    def uses_reference(self) -> bool:
        return any(meta.needs_reference for meta in self.metas)

    @property
    @abstractmethod
    def statement(self) -> str:
        """What must hold, in words."""

    def models(self, design: Design) -> Sequence[str]:
        """Those that it judges. It is asked before any row is read, so a wrong name shows early."""
        known = design.models
        return [known[find(name, known, "model")] for name in as_tuple(self.model)] or known

    def check_pooling(self, design: Design) -> None:
        if self.pooled and self.instead_of_pooling:
            raise FairsectError(f"{self.limit_key} cannot be pooled.", self.instead_of_pooling)
        if self.pooled and not design.control:
            raise FairsectError(
                "pooled = true needs strata to pool over, and there is no control.",
                'name their column at the top of the policy, as in control = "job".',
            )

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        """Its base metrics for which it must know whether the positive outcome is good or bad."""
        return ()

    def check_direction(self, settings: Settings) -> None:
        if any(settings.valence.harms_under(metric) is None for metric in self.directed_metrics):
            word = settings.valence.harm_word
            cause = (
                f"{quote(word)} sounds like a harm" if word else "the label's name leaves it open"
            )
            raise FairsectError(
                f"{self.limit_key} must know which outcome is the good one, and {cause}.",
                self.direction_hint,
            )

    @abstractmethod
    def cases(self, audited: Audited) -> Iterator[Case]:
        """Its verdict on each result that it covers."""

    def as_data(self) -> dict[str, Any]:
        """Its keys as a policy writes them, with the kind's own after the metric."""
        keys, last = self.model_dump(exclude_none=True), ("model", "pooled", "rationale", "judge")
        return dict(sorted(keys.items(), key=lambda item: item[0] in last))
