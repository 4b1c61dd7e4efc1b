"""What is run. To cover a new feature, add lines here: CONTRIBUTING.md says how."""

from dataclasses import replace

from statistical.populations import Population, Sampling
from statistical.trials import Audit, Check, Comparison, Hiring, Search
from statistical.truth import judged_figure

# Each harm is about as small as a regression still finds in most samples.
FAIR = Population()
HARMED = Population(harm=0.25)
BADLY_HARMED = Population(harm=0.45)
CONFOUNDED = Population(confounded=True)
RARE = Population(rate=0.01, adverse=True)
RARE_AND_HARMED = replace(RARE, harm=0.012)
MISCALIBRATED = Population(understated=1.3)
# Six subgroups of one size, whose highest risks are near 90%.
EVEN = Population(rate=0.6, races=(("White", 1 / 3), ("Black", 1 / 3), ("Hispanic", 1 / 3)))
SMALL_GROUP_SHUT_OUT = Population(target=("Female", "Asian"), harm=1)
# With every complication at once: confounded, and some races not given.
TANGLED = Population(confounded=True, unknown=0.06)

PLAIN = Sampling()
LARGE = Sampling(people=20_000)
TINY = Sampling(people=80)
WEIGHTED = Sampling(weights="random")
TIED_WEIGHTS = Sampling(weights="outcome")
CLUSTERED = Sampling(people=2000, rows_per_person=4)
FREQUENT = Sampling(people=1200, rows_of_frequent=10)
BLANKS = Sampling(blank=0.1)
EVERYTHING = Sampling(people=3000, weights="outcome", rows_per_person=3, blank=0.1)

BY_JOB = {"control": "job"}
NO_LABEL = {"label": None}
SCORE = {"score": "score"}
BASELINE = {"baseline": "old"}
BOTH_MODELS = {"prediction": ["old", "new"], "baseline": "old"}

AUDITS = [
    Audit("fair"),
    Audit("fair, no label", FAIR, PLAIN, NO_LABEL),
    Audit("fair, weights tied to the outcome", FAIR, TIED_WEIGHTS),
    Audit("fair, confounded, control", CONFOUNDED, PLAIN, BY_JOB),
    Audit("fair, clusters", FAIR, CLUSTERED),
    Audit("fair, very unequal clusters", EVEN, FREQUENT),
    Audit("fair, missing values", Population(unknown=0.06), BLANKS),
    Audit("fair, rare", RARE, LARGE),
    Audit("fair, rare, weights", RARE, WEIGHTED),
    Audit("fair, 80 people", FAIR, TINY),
    Audit("fair, everything at once", TANGLED, EVERYTHING, BY_JOB),
    Audit("harm", HARMED),
    Audit("harm, adverse decision", Population(harm=0.18, adverse=True)),
    Audit("harm, weights tied to the outcome", BADLY_HARMED, TIED_WEIGHTS),
    Audit("harm, confounded, control", replace(CONFOUNDED, harm=0.3), PLAIN, BY_JOB),
    Audit("harm, clusters, missing values", BADLY_HARMED, replace(CLUSTERED, blank=0.1)),
    Audit("harm, rare", RARE_AND_HARMED, LARGE),
    Audit("harm, everything at once", replace(TANGLED, harm=0.55), EVERYTHING, BY_JOB),
    # Here little is found, so the test is of `gap_allowed`.
    Audit("slight harm", Population(harm=0.12)),
    Audit("harm, 80 people", Population(harm=0.7), TINY),
    Audit("harm, 200 people, clusters", BADLY_HARMED, Sampling(200, rows_per_person=8)),
    Audit("harm, rare, 1,000 people, weights", RARE_AND_HARMED, Sampling(1000, "outcome")),
]

SCORES = [
    Audit("calibrated score", FAIR, PLAIN, SCORE),
    Audit("calibrated score, threshold", FAIR, PLAIN, SCORE | {"threshold": 0.5}),
    Audit("calibrated score, rare", RARE, LARGE, SCORE),
    Audit("calibrated score, weights tied to the outcome", FAIR, TIED_WEIGHTS, SCORE),
    Audit("calibrated score, very unequal clusters", EVEN, FREQUENT, SCORE),
    Audit("calibrated score, everything at once", TANGLED, EVERYTHING, SCORE | BY_JOB),
    Audit("understated risk", MISCALIBRATED, PLAIN, SCORE),
    Audit("understated risk, threshold", MISCALIBRATED, PLAIN, SCORE | {"threshold": 0.5}),
    Audit("understated risk, rare", replace(RARE, understated=2), LARGE, SCORE),
    Audit("understated risk, clusters", Population(understated=1.6), CLUSTERED, SCORE),
    Audit("understated risk, 300 people", MISCALIBRATED, Sampling(300), SCORE),
]

COMPARISONS = [
    Comparison("two fair models"),
    Comparison("two fair models, weights", FAIR, TIED_WEIGHTS, BASELINE),
    Comparison("two equally unfair models", replace(HARMED, harmed_by_both=True), PLAIN, BASELINE),
    Comparison("two fair models, control", CONFOUNDED, PLAIN, BASELINE | BY_JOB | NO_LABEL),
    Comparison("new model harms", HARMED, PLAIN, BASELINE),
    Comparison("new model harms, no baseline", BADLY_HARMED, BLANKS, NO_LABEL),
    Comparison("new model harms, clusters", HARMED, CLUSTERED, BASELINE | NO_LABEL),
    Comparison("new model harms, weights", BADLY_HARMED, TIED_WEIGHTS, BASELINE | NO_LABEL),
]

SEARCHES = [
    Search("fair"),
    Search("fair, rare, weights", RARE, TIED_WEIGHTS),
    Search("fair, everything at once", TANGLED, EVERYTHING, BY_JOB),
    Search("harm", HARMED),
    Search("harm, clusters", BADLY_HARMED, CLUSTERED),
    Search("harm, weights, missing values", BADLY_HARMED, replace(TIED_WEIGHTS, blank=0.1)),
]

LARGEST_GAP = {"metric": "selection_rate", "meta": "max:one-vs-mean", "at_most": 0.05}
MEAN_GAP = {"metric": "true_positive_rate", "meta": "mean:one-vs-mean:size", "at_most": 0.02}
FOUR_FIFTHS = {"metric": "selection_rate", "impact_at_least": 0.8}
NO_WORSE = {
    "metric": "true_positive_rate",
    "meta": "mean:one-vs-mean:size",
    "worse_by_at_most": 0.02,
}
CALIBRATED = {"metric": "observed_over_expected", "each_between": [0.8, 1.25]}
# The harmed subgroup's is 0.409.
RECALL_FLOOR = {"metric": "true_positive_rate", "each_between": [0.41, 1]}


def with_limit_at_the_truth(name, population, sampling, options=None, *, rule, broken):
    """Where a wrong verdict is likeliest: the rule is broken, or met, by a tenth of a point."""
    key = "at_most" if "at_most" in rule else "worse_by_at_most"
    limit = float(judged_figure(population, rule)) + (-0.001 if broken else 0.001)
    name = f"{name}, only just {'broken' if broken else 'met'}"
    return Check(name, population, sampling, options or {}, rule | {key: limit})


def just_broken(*scenario, rule):
    return with_limit_at_the_truth(*scenario, rule=rule, broken=True)


def just_met(*scenario, rule):
    return with_limit_at_the_truth(*scenario, rule=rule, broken=False)


CHECKS = [
    just_broken("largest gap", HARMED, LARGE, rule=LARGEST_GAP),
    just_met("largest gap", HARMED, LARGE, rule=LARGEST_GAP),
    just_broken("mean gap, weights", BADLY_HARMED, TIED_WEIGHTS, rule=MEAN_GAP),
    just_broken("largest gap, clusters", BADLY_HARMED, CLUSTERED, rule=LARGEST_GAP),
    just_broken("largest gap, rare", replace(RARE, harm=0.03), LARGE, rule=LARGEST_GAP),
    just_broken(
        "pooled gap, confounded",
        replace(CONFOUNDED, harm=0.45),
        LARGE,
        BY_JOB,
        rule=LARGEST_GAP | {"pooled": True},
    ),
    just_broken(
        "pooled gap, weights, clusters",
        replace(CONFOUNDED, harm=0.6),
        replace(EVERYTHING, blank=0),
        BY_JOB,
        rule=LARGEST_GAP | {"pooled": True},
    ),
    just_broken("no worse", Population(harm=0.15), LARGE, BOTH_MODELS, rule=NO_WORSE),
    just_met("no worse, weights", Population(harm=0.15), TIED_WEIGHTS, BOTH_MODELS, rule=NO_WORSE),
    Check("largest gap, broken", Population(harm=0.35), PLAIN, rule=LARGEST_GAP),
    Check(
        "largest gap, refusals left blank",
        Population(harm=0.3),
        Sampling(10_000, hidden_refusals=0.4),
        rule=LARGEST_GAP | {"at_most": 0.1},
    ),
    Check("largest gap, 80 people", BADLY_HARMED, TINY, rule=LARGEST_GAP | {"at_most": 0.15}),
    Check("80% rule, only just broken", Population(harm=0.203), LARGE, rule=FOUR_FIFTHS),
    Check("80% rule, only just met, weights", Population(harm=0.197), WEIGHTED, rule=FOUR_FIFTHS),
    Check("no worse, harmless retrain", FAIR, LARGE, BOTH_MODELS, NO_WORSE),
    Check(
        "no worse, a group's loss only just allowed",
        Population(harm=0.208),
        LARGE,
        BOTH_MODELS,
        NO_WORSE | {"worse_by_at_most": 0.05},
    ),
    Check(
        "no worse, small group shut out",
        SMALL_GROUP_SHUT_OUT,
        Sampling(2500),
        BOTH_MODELS,
        NO_WORSE | {"worse_by_at_most": 0.05},
    ),
    Check(
        "no worse, small group shut out, clusters",
        SMALL_GROUP_SHUT_OUT,
        Sampling(3000, rows_per_person=3),
        BOTH_MODELS,
        NO_WORSE | {"worse_by_at_most": 0.05},
    ),
    Check(
        "risk understated threefold, rare", replace(RARE, understated=3), LARGE, SCORE, CALIBRATED
    ),
    Check(
        "risk, only just too understated", Population(understated=1.252), LARGE, SCORE, CALIBRATED
    ),
    Check("risk, only just allowed", Population(understated=1.248), WEIGHTED, SCORE, CALIBRATED),
    Check("floor under recall, only just broken", HARMED, LARGE, rule=RECALL_FLOOR),
]

THREE_RACES = (("White", 0.6), ("Black", 0.25), ("Hispanic", 0.15))
HIRING = [
    Hiring("fair"),
    Hiring("fair, 300 applicants", FAIR, Sampling(300)),
    Hiring("fair, three races, 600 applicants", Population(races=THREE_RACES), Sampling(600)),
    Hiring("fair, 3% selected", Population(rate=0.015)),
    Hiring("fair, confounded, jobs", CONFOUNDED, PLAIN, {"job": "job"}),
    Hiring("fair, missing values", Population(unknown=0.2), BLANKS),
    Hiring("harm", Population(harm=0.3)),
    Hiring("harm, confounded, jobs", replace(CONFOUNDED, harm=0.35), PLAIN, {"job": "job"}),
]

SCENARIOS = [*AUDITS, *SCORES, *COMPARISONS, *SEARCHES, *CHECKS, *HIRING]
