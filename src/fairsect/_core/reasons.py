"""Reason codes, which say why a figure is absent from a result.

An undefined figure is never reported as 0. Instead the result holds a `Reason`: a string for people
to read, which also carries a `Why` code. Programs must test the code and never the wording.

    reason = Why.TOO_FEW_CLUSTERS(least=10)  # "there are fewer than 10 clusters, ..."
    Why.TOO_FEW_CLUSTERS.explains(reason)  # True
"""

from enum import Enum

from fairsect._core.errors import FairsectError


class Reason(str):
    """The text of a reason, with its code as an attribute. JSON holds only the text."""

    code: "Why"


class Why(Enum):
    """The reason codes. The value of each is a template for its text.

    A reason for leaving out a subgroup or a category is a noun phrase that follows "it has". Every
    other reason is a clause that follows "because".

    Do not reword the groups marked "Fixed text". A fitted estimator can hold a reason, and pickle
    stores an enum member by its value, so a new text would stop stored estimators from loading.
    """

    # Why a subgroup is left out of the scores. Fixed text.
    NOBODY = "nobody{among}"
    NO_WEIGHT = "a total weight of 0"
    TOO_SMALL = "fewer than {people}{among}"
    WITHHELD = "too few people to show"
    ALL_LEFT_OUT = "every row left out"
    NO_LABELS = "no labels to judge by"
    FUNCTION_FAILED = "no value ({error})"
    NOT_FINITE = "no finite value"
    NO_SHARED_STRATUM = "no stratum in common with the subgroups that are compared"
    NOT_ADJUSTED = "no adjusted figure"

    # Why a score is undefined. Fixed text.
    ONE_SUBGROUP = "there is only one subgroup, and a comparison needs two"
    TOO_FEW_SUBGROUPS = "fewer than two subgroups take part: the others have {causes}"
    SELECTIVE_LABELS = "{only} people with a {decision} decision have labels"
    NO_REFERENCE = "the reference subgroup takes no part here"
    NO_GAP_WEIGHED = "no gap has any weight"

    # Why a meta-metric does not apply to the values. Fixed text.
    NO_PROBABILITIES = "it needs outcome probabilities, and {metric} has none"
    NEGATIVE_VALUE = "a value is negative, so only differences can be taken"
    BOTH_INFINITE = "ε is infinite for both the predictions and the labels"

    # A meta-metric raised an error for these subgroups. See `refusal_reason`.
    META_REFUSED = "{problem}"

    # Why the rates are not adjusted for the controls, or have no estimate of their variance.
    NOTHING_SHARED = "no stratum holds two subgroups that take part, so no comparison is possible"
    NO_AVERAGE = "{metric} is not an average over people, and only averages can be pooled"
    TOO_MANY_TO_POOL = "pooling takes at most {subgroups:,} subgroups and {cells:,} cells"
    NO_RESIDUALS = "there are too few people to estimate the variance within a stratum"

    # Why there is no test or no interval. Fixed text.
    NO_UNCERTAINTY = "uncertainty is none"
    NO_EXACT_TEST = "there is no exact test for {kind}"
    TOO_FEW_CLUSTERS = "there are fewer than {least} clusters, which cannot show how much they vary"
    SHARED_CLUSTERS = "the subgroups share clusters, and so are not independent"

    # Why there is no estimate, where none of the reasons above applies.
    NOT_VALIDATED = "the method is not validated for {what}"
    ONLY_ALL_ATTRIBUTES = "the hierarchical model is fitted only to all the attributes together"
    TOO_MANY_TO_ESTIMATE = "there are more than {limit:,} {what}"
    RARE_OUTCOME = "an outcome occurs too few times"
    TOO_MANY_TERMS = "the meta-metric has too many terms to simulate"
    NO_INTERVAL_TO_CLIP = "the score has no interval"
    NOT_FITTED = "the hierarchical model could not be fitted to these values"
    UNDEFINED_ON_DRAWS = "the meta-metric is undefined or infinite for some plausible rates"
    FAILED_ON_DRAWS = "the meta-metric raised {error} for some plausible rates"

    # Why a score is not tested at every cut-off.
    CLUSTERS_BY_BAND = "the table of sums has no cluster sums for the bands of a score"
    ONE_SCORE = "there are no two different scores to put a cut-off between"

    # Why a score's calibration is not checked against the label.
    NO_BANDS = "the table of sums was made without the sums that the check needs"
    TOO_MANY_BANDS = "there are too many subgroups to sum by band of the score"
    LABEL_UNREAD = "the rows were not read as probabilities with a label of two classes"
    STRAY_SCORES = "it needs probabilities from 0 to 1, and the column holds {scores}"
    CROWDED_SCORES = "too many of the scores differ only after their third digit"

    # Why an audit has no impact ratios.
    NO_FAVOURABLE_CLASS = "no class is named as the favourable one"
    NO_DIRECTION = (
        "the positive decision sounds like a harm, and is stated as neither adverse nor favourable"
    )
    ALL_UNKNOWN = "every subgroup has an unknown value"
    NOBODY_FAVOURED = "{who} gets the favourable decision"

    # Why a category in a hiring audit has no impact ratio.
    UNDER_TWO_PERCENT = "under 2% of the data"
    TINY_AND_HIGHER = "very few people, and a rate above every larger category's"
    CATEGORY_WITHHELD = "fewer than {below:,} people, so its figures are withheld"
    WITHHELD_WITH_OTHERS = "figures that would reveal a smaller group's, so they are withheld"

    # Why a whole table in a hiring audit has no impact ratios.
    NOBODY_ASSESSED = "nobody of a known category was assessed"
    ONE_CATEGORY = "fewer than two categories can be compared, and a ratio needs two"
    NONE_SELECTED = "nobody was selected"
    NONE_SELECTED_AMONG_COMPARED = "nobody in the categories that are compared was selected"
    NO_SPREAD = "the scores have no spread {side} their median of {median}, so nobody is {side} it"
    NO_ELIGIBLE_REFERENCE = "nobody in a category that may be the reference was selected"
    RATIOS_WOULD_REVEAL = "they would reveal the results of a category that is withheld"
    NO_SHARED_JOB = "no job has two of the categories, with some people selected and some not"

    # Why the ranking of the models is not bootstrapped.
    NOT_A_RATE = "only rates can be resampled from the sums"
    MODEL_UNSCORED = "some model has fewer than two subgroups that take part"
    SOFT_COUNTS = "soft counts have no individual decisions to resample"
    NO_JOINT_DECISIONS = "joint decisions are kept for at most {models} models, up to a size limit"
    CLUSTERED_ROWS = "the table of sums has no decisions by cluster to resample"
    JOINT_WITHHELD = "resampling would need figures that are withheld"
    ADJUSTED_RATES = "adjusted rates are not resampled"
    TOO_MANY_COMBINATIONS = "there are too many combinations of subgroups and decisions to resample"

    # Why the difference between two models' scores is undefined.
    UNSCORED = "{model} has no score: {why}"
    BOTH_SCORES_INFINITE = "both scores are infinite"

    # Why that difference has only an unpaired interval, which is wider than a paired one.
    EXACT_ASKED = "uncertainty is set to exact, and a paired interval is an approximation"
    NOT_A_SHARE = "{metric} is not a proportion of people"
    OWN_DENOMINATOR = "each model has its own denominator for {metric}"
    NO_PAIRING_FOR = "there is no paired interval for {what}"
    OTHER_SUBGROUPS = "missing decisions leave the models with different subgroups"
    LEVEL_TOO_HIGH = "there are too few simulated draws for so high a confidence level"
    TOO_MANY_TO_PAIR = "there are too many subgroups or groups for a paired interval"

    def __call__(self, **details: object) -> Reason:
        """Build the reason, filling the template's placeholders from `details`."""
        reason = Reason(self.value.format(**details))
        reason.code = self
        return reason

    def explains(self, reason: str | None) -> bool:
        """Whether `reason` has this code. Plain text, such as that read from JSON, has no code."""
        return isinstance(reason, Reason) and reason.code is self


def refusal_reason(error: FairsectError) -> Reason:
    """Return the error that a meta-metric raised as the reason why its score is undefined.

    The error may come from a user's own part, so only its text can say what went wrong. An error's
    problem ends with a full stop, whereas a reason is a clause.
    """
    return Why.META_REFUSED(problem=error.problem.rstrip("."))
