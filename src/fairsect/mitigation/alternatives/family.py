"""A user's estimator as a family of models, indexed by one fairness setting.

The setting is the penalty's `strength` for a linear or neural classifier, and the training limit
`at_most` for a booster. `ModelFamily` finds the fair classifier, even inside a Pipeline, lists the
settings to try, and fits a copy at each. `as_code` and `features_of` describe the estimator for the
record of the search.
"""

import math
import sys
import warnings
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fairsect._core.errors import FairsectError
from fairsect._core.text import as_tuple
from fairsect.analyses.explain.features import feature_names, split_pipeline, transform_and_trace
from fairsect.mitigation.base_model import fit_on
from fairsect.mitigation.boosting.boosted import FairBoostingClassifier
from fairsect.mitigation.estimator import FairClassifier, attributes_among
from fairsect.mitigation.fitted import ConstantModelWarning, MissedTargetWarning
from fairsect.mitigation.goal import People, non_negative
from fairsect.sources.row_arrays import take_rows

DEFAULT_STRENGTHS = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
# A booster's default training limits, as fractions of the plain model's score or the user's limit.
FRACTIONS_OF_PLAIN_SCORE = (0.8, 0.65, 0.5, 0.35, 0.2, 0.1)
FRACTIONS_OF_LIMIT = (1, 0.8, 0.65, 0.5, 0.3)
# Used in place of the plain model's score if that is infinite, as a log ratio can be.
LARGE_SCORE = 2.5

# A strength, or a booster's training limit. The plain model has strength 0, or limit None.
Setting = float | None


@dataclass(frozen=True, eq=False)
class ModelFamily:
    """An unfitted estimator that holds exactly one of fairsect's fair classifiers.

    Attributes:
        estimator: A copy of the user's estimator.
        prefix: The prefix of the fair classifier's parameters in `set_params`, such as "model__"
            in a Pipeline. It is empty if the estimator is the fair classifier itself.
    """

    estimator: Any
    prefix: str

    @classmethod
    def of(cls, estimator: Any, meta: object, overrides: dict[str, Any]) -> Self:
        """Copy the estimator, and set those `overrides` that are not None on its fair classifier.

        A bare LightGBM or XGBoost classifier is first wrapped, to be trained on `meta`.
        """
        if _is_estimator(estimator):
            estimator = _wrap_bare_booster(clone(estimator), meta)
            parts = {"": estimator}
            parts.update({f"{name}__": part for name, part in estimator.get_params().items()})
            prefixes = [key for key, part in parts.items() if isinstance(part, FairClassifier)]
            if len(prefixes) == 1:
                prefix = prefixes[0]
                params = {
                    prefix + name: value for name, value in overrides.items() if value is not None
                }
                return cls(estimator.set_params(**params), prefix)
        raise FairsectError(
            "the estimator has no single strength or limit to sweep.",
            "pass an LGBMClassifier, an XGBClassifier or one of fairsect's classifiers, such as "
            "FairLogisticRegression, alone or in a Pipeline.",
        )

    @property
    def classifier(self) -> Any:
        """The fair classifier inside the estimator."""
        return self.classifier_in(self.estimator)

    def classifier_in(self, model: Any) -> Any:
        """Return the fair classifier inside a member of this family."""
        return model.get_params()[self.prefix.removesuffix("__")] if self.prefix else model

    @property
    def is_boosted(self) -> bool:
        return isinstance(self.classifier, FairBoostingClassifier)

    @property
    def plain(self) -> Setting:
        """The setting that trains without regard to fairness."""
        return None if self.is_boosted else 0

    def name(self, setting: Setting) -> str:
        """Return the name that reports give the model at this setting."""
        if setting == self.plain:
            return "plain"
        return f"trained to {setting:.12g}" if self.is_boosted else f"strength {setting:.12g}"

    def settings(self, strengths: Any, limits: Any) -> tuple[Setting, ...] | None:
        """Validate the user's settings, and return them without repeats.

        A booster's settings always start with the plain model's. If the user gave a booster no
        limits, the result is None: `default_limits` needs the plain model's score first.
        """
        arguments = {"strengths": strengths, "limits": limits}
        name, wrong_name = ("limits", "strengths") if self.is_boosted else ("strengths", "limits")
        if arguments[wrong_name] is not None:
            kind = type(self.classifier).__name__
            raise FairsectError(
                f"a {kind} has no {wrong_name}.", f"give {name}, or leave them out."
            )
        if arguments[name] is None:
            return None if self.is_boosted else DEFAULT_STRENGTHS
        settings = as_tuple(arguments[name])
        if not settings:
            raise FairsectError(f"there are no {name} to try.", "give some, as in [0.01, 0.1].")
        for setting in settings:
            if not (self.is_boosted and setting is None):
                non_negative(setting, f"one of the {name}")
        if self.is_boosted:
            settings = (None, *settings)
        return tuple(dict.fromkeys(settings))

    def fit(self, setting: Setting, X: Any, y: Any, people: People) -> Any:
        """Return a copy of the estimator, fitted at this setting."""
        parameter = "at_most" if self.is_boosted else "strength"
        model = clone(self.estimator).set_params(**{self.prefix + parameter: setting})
        with warnings.catch_warnings():
            # These are expected at the far end of a sweep, and the candidate's record reports them.
            warnings.simplefilter("ignore", ConstantModelWarning)
            warnings.simplefilter("ignore", MissedTargetWarning)
            fit_on(model, X, y, people)
        return model


def default_limits(plain_score: float | None, at_most: float | None) -> tuple[Setting, ...]:
    """Return a booster's default settings: the plain model, and up to six training limits.

    If the plain model is over the user's limit `at_most`, most of the training limits are below
    `at_most`, because a model tends to score higher on new rows than on its training rows.
    Otherwise the limits are fractions of the plain model's score.
    """
    if plain_score is None:
        raise FairsectError(
            "the plain model has no score on the held-out rows, so no limits follow from it.",
            "give more rows, fewer attributes, or limits of your own.",
        )
    score = plain_score if math.isfinite(plain_score) else LARGE_SCORE
    if at_most is not None and at_most < score:
        limits = [(score + at_most) / 2, *(at_most * fraction for fraction in FRACTIONS_OF_LIMIT)]
    else:
        limits = [score * fraction for fraction in FRACTIONS_OF_PLAIN_SCORE]
    # Two significant digits keep the models' names short. The user's own limit is left exact.
    rounded = [limit if limit == at_most else float(f"{limit:.2g}") for limit in limits]
    return (None, *dict.fromkeys(rounded))


def as_code(value: Any) -> str:
    """Write an estimator as Python code, with every parameter that differs from its default.

    `repr` will not do: scikit-learn truncates it, and XGBoost lists every default.
    """
    if _is_estimator(value):
        defaults = _default_parameters(type(value))
        arguments = []
        for name, parameter in value.get_params(deep=False).items():
            code = as_code(parameter)
            if code != as_code(defaults.get(name)):
                arguments.append(f"{name}={code}")
        return f"{type(value).__name__}({', '.join(arguments)})"
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, list):
        return f"[{', '.join(map(as_code, value))}]"
    if isinstance(value, tuple):
        items = ", ".join(map(as_code, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return getattr(value, "__name__", None) or repr(value)


def features_of(model: Any, X: Any, people: People) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns of X that reach a fitted classifier, and the attributes among them."""
    names = feature_names(X, None)
    _, origins = transform_and_trace(split_pipeline(model)[0], take_rows(X, np.arange(2)), names)
    used = {name for origin in origins for name in origin}
    # If a pipeline step does not say what its outputs are made from, every column may be used.
    is_traced = used <= set(names)
    places = np.flatnonzero([name in used or not is_traced for name in names])
    return tuple(names[place] for place in places), attributes_among(X, people, places)


def _is_estimator(value: Any) -> bool:
    """Return whether the value is an instance, and not a class, with scikit-learn's interface."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def _wrap_bare_booster(estimator: Any, meta: object) -> Any:
    """Put a bare booster, alone or as a Pipeline's last step, in a `FairBoostingClassifier`."""
    if isinstance(estimator, Pipeline):
        name, last_step = estimator.steps[-1]
        return estimator.set_params(**{name: _wrap_bare_booster(last_step, meta)})
    for library, class_name in (("lightgbm", "LGBMClassifier"), ("xgboost", "XGBClassifier")):
        if isinstance(estimator, getattr(sys.modules.get(library), class_name, ())):
            wrapped = FairBoostingClassifier(estimator)
            return wrapped if meta is None else wrapped.set_params(meta=meta)
    return estimator


def _default_parameters(estimator_class: type) -> dict[str, Any]:
    """Return the constructor's defaults, with its parents', where XGBoost declares most of them."""
    defaults = {}
    # Go from the base classes down, skipping `object`, so that a subclass's default wins.
    for cls in reversed(estimator_class.__mro__[:-1]):
        if "__init__" in vars(cls):
            for parameter in signature(vars(cls)["__init__"]).parameters.values():
                if parameter.default is not Parameter.empty:
                    defaults[parameter.name] = parameter.default
    return defaults
