"""Why a figure is absent. Code tells reasons apart by their `code`, and never by their words."""

from enum import Enum


class Reason(str):
    """The words of a reason, which are all that the JSON holds, with its code."""

    code: "Why"


class Why(Enum):
    """The codes. Each finishes the sentence "…, because", or else "it has …" for a subgroup."""

    # A subgroup takes no part.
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

    # A score is undefined.
    ONE_SUBGROUP = "there is only one subgroup, and a comparison needs two"
    TOO_FEW_SUBGROUPS = "fewer than two subgroups take part: the others have {causes}"
    SELECTIVE_LABELS = "{only} people with a {decision} decision have labels"
    NO_REFERENCE = "the reference subgroup takes no part here"
    NO_GAP_WEIGHED = "no gap has any weight"
    NO_PROBABILITIES = "it needs outcome probabilities, and {metric} has none"
    NEGATIVE_VALUE = "a value is negative, so only differences can be taken"
    BOTH_INFINITE = "ε is infinite for both the predictions and the labels"

    # The strata are not pooled, or their noise is not known.
    NOTHING_SHARED = "no stratum holds two subgroups that take part, so nobody has a like"
    NO_AVERAGE = "{metric} is no average over people, and only those are pooled"
    TOO_MANY_TO_POOL = "pooling takes at most {subgroups:,} subgroups and {cells:,} cells"
    NO_RESIDUALS = "there are too few people to show how the values vary within a stratum"

    # There is no test.
    NO_UNCERTAINTY = "uncertainty is none"
    NO_EXACT_TEST = "there is no exact test for {kind}"

    TOO_FEW_CLUSTERS = "there are fewer than {least} clusters, which cannot show how much they vary"
    SHARED_CLUSTERS = "the subgroups share clusters, and so are not independent"

    CLUSTERS_BY_BAND = "the table keeps no sums over clusters for each band of a score"
    ONE_SCORE = "there are no two different scores for a cut-off to divide"

    # A score is not set against the label.
    NO_BANDS = "the table of sums was made without the sums that it needs"
    TOO_MANY_BANDS = "there are too many subgroups to sum by band of the score"
    LABEL_UNREAD = "the rows were not read as probabilities with a label of two classes"
    STRAY_SCORES = "it needs probabilities from 0 to 1, and the column holds {scores}"
    CROWDED_SCORES = "too many of the scores differ only after their third digit"

    # There are no impact ratios.
    NO_FAVOURABLE_CLASS = "no class is named as the favourable one"
    NO_DIRECTION = (
        "the positive decision sounds like a harm, and is stated as neither adverse nor favourable"
    )
    ALL_UNKNOWN = "every subgroup has an unknown value"
    NOBODY_FAVOURED = "{who} gets the favourable decision"

    # A hiring audit gives a category, or a table, no ratio.
    UNDER_TWO_PERCENT = "under 2% of the data"
    TINY_AND_HIGHER = "tiny, with a rate above every larger category's"
    CATEGORY_WITHHELD = "fewer than {below:,} people, so its figures are withheld"
    WITHHELD_WITH_OTHERS = "figures that would give those of a smaller group, so they are withheld"
    NOBODY_ASSESSED = "nobody of a known category was assessed"
    ONE_CATEGORY = "fewer than two categories can be compared, and a ratio needs two"
    NONE_SELECTED = "nobody was selected"
    NONE_SELECTED_AMONG_COMPARED = "nobody in the categories that are compared was selected"
    NO_SPREAD = "the scores have no spread {side} their median of {median}, so nobody is {side} it"
    NO_ELIGIBLE_REFERENCE = "nobody in a category that may be the reference was selected"
    RATIOS_WOULD_REVEAL = "they would reveal the results of a category that is withheld"
    NO_SHARED_JOB = "no job has two of the categories, with some selected and some not"

    # The models are not resampled.
    NOT_A_RATE = "only rates can be resampled from the sums"
    MODEL_UNSCORED = "some model has fewer than two subgroups that take part"
    SOFT_COUNTS = "soft counts keep no decisions to resample"
    NO_JOINT_DECISIONS = "joint decisions are kept for at most {models} models and a limited size"
    CLUSTERED_ROWS = "the table keeps no cluster's own decisions to resample"
    JOINT_WITHHELD = "the draws would need figures that are withheld"
    ADJUSTED_RATES = "adjusted rates are not resampled"
    TOO_MANY_COMBINATIONS = "there are too many combinations of subgroups and decisions to resample"

    # Two models' scores have no difference, or only the wider kind of interval for it.
    UNSCORED = "{model} has no score: {why}"
    BOTH_SCORES_INFINITE = "both scores are infinite"
    EXACT_ASKED = "uncertainty is exact, and a paired interval is an approximation"
    NOT_A_SHARE = "{metric} is not a share of people"
    OWN_DENOMINATOR = "each model has its own denominator for {metric}"
    NO_PAIRING_FOR = "there is no paired interval for {what}"
    OTHER_SUBGROUPS = "missing decisions leave the models with different subgroups"
    LEVEL_TOO_HIGH = "the draws do not reach so high a level of confidence"
    TOO_MANY_TO_PAIR = "there are too many subgroups or groups to pair"

    def __call__(self, **details: object) -> Reason:
        reason = Reason(self.value.format(**details))
        reason.code = self
        return reason

    def explains(self, reason: str | None) -> bool:
        return isinstance(reason, Reason) and reason.code is self
