"""A user's estimator, as the family of models that one setting runs through."""

import math
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple
from fairsect.analyses.explain.features import names_of, traced, unwrapped
from fairsect.meta.part import checked_number
from fairsect.mitigation.attribute_features import attributes_among
from fairsect.mitigation.base_model import fit_on
from fairsect.mitigation.boosting.boosted import FairBoostingClassifier
from fairsect.mitigation.estimator import FairClassifier
from fairsect.mitigation.fitted import MissedTargetWarning
from fairsect.mitigation.goal import People
from fairsect.mitigation.performance import ConstantModelWarning
from fairsect.sources.row_arrays import take_rows

# MERGED from mitigation.alternative_search.family:
# A user's estimator, as the family of models that one setting runs through.


STRENGTHS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
# A booster's limits, as parts of the plain model's score, and of the limit that is asked for.
OF_THE_PLAIN_SCORE, OF_THE_LIMIT = (0.8, 0.65, 0.5, 0.35, 0.2, 0.1), (1, 0.8, 0.65, 0.5, 0.3)
# Stands for a plain model's score that is infinite, as only a log ratio can be.
LARGE_SCORE = 2.5

# A strength, or a booster's limit, which is None for the plain model.
Setting = float | None


@dataclass(frozen=True, eq=False)
class ModelFamily:
    estimator: Any
    # What `set_params` puts before the names of the fair classifier's parameters.
    prefix: str

    @classmethod
    def of(cls, estimator: Any, meta: object, parameters: dict[str, Any]) -> Self:
        """A bare booster is made fair under `meta`. Those `parameters` that are given are set."""
        if hasattr(estimator, "get_params") and not isinstance(estimator, type):
            estimator = _made_fair(clone(estimator), meta)
            parts = {f"{name}__": part for name, part in estimator.get_params().items()}
            every = ({"": estimator} | parts).items()
            fair = [prefix for prefix, part in every if isinstance(part, FairClassifier)]
            if len(fair) == 1:
                given = {fair[0] + k: value for k, value in parameters.items() if value is not None}
                return cls(estimator.set_params(**given), fair[0])
        raise FairsectError(
            "the estimator has no single strength or limit to sweep.",
            "pass an LGBMClassifier, an XGBClassifier or one of fairsect's classifiers, such as "
            "FairLogisticRegression, alone or in a Pipeline.",
        )

    @property
    def classifier(self) -> Any:
        return self.classifier_in(self.estimator)

    def classifier_in(self, model: Any) -> Any:
        return model.get_params()[self.prefix.removesuffix("__")] if self.prefix else model

    @property
    def is_boosted(self) -> bool:
        return isinstance(self.classifier, FairBoostingClassifier)

    @property
    def plain(self) -> Setting:
        return None if self.is_boosted else 0

    def name(self, setting: Setting) -> str:
        if setting == self.plain:
            return "plain"
        return f"{'trained to' if self.is_boosted else 'strength'} {setting:.12g}"

    def settings(self, strengths: Any, limits: Any) -> tuple[Setting, ...] | None:
        """Those to try, or None where they must follow from the plain model's score."""
        own, other = ("limits", "strengths") if self.is_boosted else ("strengths", "limits")
        given = {"strengths": strengths, "limits": limits}
        if given[other] is not None:
            kind = type(self.classifier).__name__
            raise FairsectError(f"a {kind} has no {other}.", f"give {own}, or leave them out.")
        if given[own] is None:
            return None if self.is_boosted else STRENGTHS
        if not (values := as_tuple(given[own])):
            raise FairsectError(f"there are no {own} to try.", "give some, as in [0.01, 0.1].")
        for each in values:
            if each is not None or not self.is_boosted:
                checked_number(each, lambda value: value >= 0, f"one of the {own}", "of 0 or more")
        return tuple(dict.fromkeys((None, *values) if self.is_boosted else values))

    def fitted(self, setting: Setting, X: Any, y: Any, people: People) -> Any:
        parameter = "at_most" if self.is_boosted else "strength"
        model = clone(self.estimator).set_params(**{self.prefix + parameter: setting})
        with warnings.catch_warnings():
            # These are expected at the far end of a sweep, and its row says so.
            warnings.simplefilter("ignore", ConstantModelWarning)
            warnings.simplefilter("ignore", MissedTargetWarning)
            fit_on(model, X, y, people)
        return model


def limits_below(plain_score: float | None, asked: float | None) -> tuple[Setting, ...]:
    """New rows score above the training limit, so some limits are below the one `asked` for."""
    if plain_score is None:
        raise FairsectError(
            "the plain model has no score on the held-out rows, so no limits follow from it.",
            "give more rows, fewer attributes, or limits of your own.",
        )
    score = plain_score if math.isfinite(plain_score) else LARGE_SCORE
    limits: Iterable[float] = (score * part for part in OF_THE_PLAIN_SCORE)
    if asked is not None and asked < score:
        limits = ((score + asked) / 2, *(asked * part for part in OF_THE_LIMIT))
    return (None, *dict.fromkeys(x if x == asked else float(f"{x:.2g}") for x in limits))


def _made_fair(estimator: Any, meta: object) -> Any:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return estimator.set_params(**{name: _made_fair(last, meta)})
    kinds = (("lightgbm", "LGBMClassifier"), ("xgboost", "XGBClassifier"))
    if not any(
        isinstance(estimator, getattr(sys.modules.get(lib), name, ())) for lib, name in kinds
    ):
        return estimator
    fair = FairBoostingClassifier(estimator)
    return fair if meta is None else fair.set_params(meta=meta)


# MERGED from mitigation.alternative_search.description:
# What the record says of the model: its settings, and its features.


def as_code(value: Any) -> str:
    """An estimator with every setting that is not its default, however long.

    Its own repr is cut short, and XGBoost's lists all the settings that were left alone.
    """
    if hasattr(value, "get_params") and not isinstance(value, type):
        defaults = _defaults(type(value))
        given = {name: as_code(each) for name, each in value.get_params(deep=False).items()}
        changed = (f"{k}={code}" for k, code in given.items() if code != as_code(defaults.get(k)))
        return f"{type(value).__name__}({', '.join(changed)})"
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, list):
        return f"[{', '.join(map(as_code, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(as_code, value))}{',' * (len(value) == 1)})"
    return getattr(value, "__name__", None) or repr(value)


def features_of(model: Any, X: Any, people: People) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns of X that a fitted pipeline passes on, and the attributes that are among them."""
    names = names_of(X, None)
    _, origins = traced(unwrapped(model)[0], take_rows(X, np.arange(2)), names)
    used = {name for origin in origins for name in origin}
    # Where a step does not say what its columns are made from, any may be in them.
    is_traced = used <= set(names)
    places = np.flatnonzero([name in used or not is_traced for name in names])
    return tuple(names[place] for place in places), attributes_among(X, people, places)


def _defaults(kind: type) -> dict[str, Any]:
    """XGBoost's classes pass most settings on to their parents."""
    makers = (vars(each)["__init__"] for each in kind.__mro__[-2::-1] if "__init__" in vars(each))
    every = (each for maker in makers for each in signature(maker).parameters.values())
    return {each.name: each.default for each in every if each.default is not Parameter.empty}
