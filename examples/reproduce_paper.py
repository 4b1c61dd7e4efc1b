"""Redraw Figures 2 to 6 of Monnier et al. (FAccT 2026), and run the case studies of section 5.2.

    python examples/reproduce_paper.py [--out FOLDER] [--bundled]

Training the seven models of Figure 3 takes a few minutes. --bundled uses their predictions as
shipped with fairsect. Adult and COMPAS are read from FAIRSECT_DATA, or else downloaded once.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from adult_models import BUNDLED, MODELS, joint_predictions
from matplotlib.figure import Figure

import fairsect
from fairsect import study
from fairsect.datasets import load_adult, load_compas

# The paper's text does not give its profiles. These meet everything that it says of them.
PROFILES = {
    "green": (0.5, 0.5, 0.5, 0.5),
    "orange": (0.1, 0.5, 0.5, 0.9),
    "blue": (0.1, 0.3, 0.7, 0.9),
    "pink": (0.1, 0.9, 0.9, 0.9),
    "yellowgreen": (0.1, 0.1, 0.9, 0.9),
}
FIGURE_2 = [
    "l2:one-vs-all",
    "threshold=0.3:one-vs-all",
    "threshold=0.1:one-vs-all",
    "max:one-vs-mean",
]

# The ranks printed in the paper's Figure 3, for rbf, linear, poly, dct, bag, rf and boost.
PAPER_RANKS = {
    "l1:one-vs-all": (6, 1, 5, 7, 2, 3, 4),
    "l2:one-vs-all": (4, 1, 3, 7, 5, 2, 6),
    "max:one-vs-all": (1, 2, 2, 6, 4, 7, 5),
    "threshold=0.2:one-vs-all": (7, 2, 6, 1, 2, 5, 2),
    "threshold=0.3:one-vs-all": (7, 4, 6, 5, 2, 2, 1),
    "mutual-information": (1, 6, 2, 7, 3, 5, 4),
    "threshold=0.2:one-vs-mean": (6, 3, 3, 6, 1, 1, 3),
    "threshold=0.3:one-vs-mean": (6, 1, 1, 6, 4, 4, 1),
}

PAIRS = [
    ("l1:one-vs-all", "l1:one-vs-mean"),
    ("l1:one-vs-all", "max:one-vs-all"),
    ("l2:one-vs-all", "max:one-vs-mean"),
    ("l1:one-vs-mean", "max:one-vs-mean"),
]
TREND = [
    f"{a}:{c}" for a in ("l1", "l2", "max", "threshold=0.3") for c in ("one-vs-all", "one-vs-mean")
]
FIGURE_6 = [
    ("l1:one-vs-mean", "l1:one-vs-all"),
    ("l1:one-vs-mean", "max:one-vs-mean"),
    ("l1:one-vs-all", "max:one-vs-mean"),
]


def bars(axes, rates, colour, title):
    axes.bar(range(len(rates)), rates, color=colour)
    axes.set(xticks=[], yticks=[], ylim=(0, 1))
    axes.set_title(title, fontsize=8)


def figure_2() -> Figure:
    figure = Figure((8, 6.5), layout="constrained")
    figure.suptitle("The same five profiles, from the fairest (top) to the least fair")
    names, rates = list(PROFILES), np.array(list(PROFILES.values()))
    for column, meta in zip(figure.subplots(len(names), len(FIGURE_2)).T, FIGURE_2, strict=True):
        scores = fairsect.meta_metric(meta)(rates)
        for axes, index in zip(column, np.argsort(scores.round(9), kind="stable"), strict=True):
            bars(axes, rates[index], names[index], f"{names[index]}: {scores[index]:.3f}")
        column[-1].set_xlabel(meta, fontsize=9)
    return figure


def figure_3(predictions: pd.DataFrame) -> Figure:
    report = fairsect.audit(
        predictions,
        sensitive=["sex", "race"],
        label="high_income",
        prediction=list(MODELS),
        count="people",
        metric="tpr",
        meta=list(PAPER_RANKS),
    )
    ours = np.array([list(ranking.ranks.values()) for ranking in report.rankings])
    theirs = np.array(list(PAPER_RANKS.values()))
    print(
        f"\nFigure 3: {(ours == theirs).sum()} of {ours.size} ranks equal the paper's (in brackets)"
    )
    for meta, own, other in zip(PAPER_RANKS, ours, theirs, strict=True):
        print(f"| `{meta}` |", *(f"{a} ({b}) |" for a, b in zip(own, other, strict=True)))

    figure = Figure((10, 4.5), layout="constrained")
    for axes, ranks, title in zip(
        figure.subplots(1, 2, sharey=True), (ours, theirs), ("fairsect", "the paper"), strict=True
    ):
        axes.imshow(ranks, cmap="RdBu_r", vmin=-1, vmax=9)
        for (row, column), rank in np.ndenumerate(ranks):
            axes.text(column, row, rank, ha="center", va="center")
        axes.set_xticks(range(len(MODELS)), MODELS)
        axes.set_yticks(range(len(PAPER_RANKS)), PAPER_RANKS)
        axes.set_title(f"Ranks in {title} (1 is the fairest)")
    return figure


def figure_4() -> Figure:
    print("\nFigure 4: Kendall's tau over 1,000 profiles")
    figure = Figure((12, 6), layout="constrained")
    for row, subgroups in zip(figure.subplots(2, len(PAIRS)), (4, 8), strict=True):
        profiles = study.random_profiles(subgroups)
        for axes, pair in zip(row, PAIRS, strict=True):
            tau = study.rank_correlation(pair, profiles)[0, 1]
            print(f"  {subgroups} subgroups, {pair[0]} and {pair[1]}: {tau:.3f}")
            ranks = (fairsect.meta_metric(meta)(profiles).argsort().argsort() for meta in pair)
            axes.scatter(*ranks, s=3)
            axes.set(xlabel=f"rank by {pair[0]}", ylabel=f"rank by {pair[1]}")
            axes.set_title(f"{subgroups} subgroups: τ = {tau:.2f}")
    return figure


def figure_5() -> Figure:
    trend = study.correlation_trend(TREND)
    taus = np.array(list(trend.values()))
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    highlighted = [*PAIRS, ("l2:one-vs-all", "l2:one-vs-mean")]
    falling = 0
    for (a, first), (b, second) in combinations(enumerate(TREND), 2):
        falling += taus[-1, a, b] < taus[2, a, b] - 0.01
        style = (
            {"label": f"{first} and {second}"}
            if (first, second) in highlighted
            else {"color": "0.85", "zorder": 0}
        )
        axes.plot(list(trend), taus[:, a, b], **style)
    axes.set(xlabel="subgroups", ylabel="Kendall's τ", xticks=range(2, 21, 2), ylim=(0, 1.02))
    axes.legend(fontsize=8, loc="lower left")
    print(f"\nFigure 5: from 4 to 20 subgroups, tau falls for {falling} of 28 pairs")
    return figure


def figure_6() -> Figure:
    print("\nFigure 6: the largest difference in rank, over 1,000 profiles of 8 subgroups")
    profiles = study.random_profiles(8)
    figure = Figure((12, 6), layout="constrained")
    for row, pair in zip(figure.subfigures(len(FIGURE_6)), FIGURE_6, strict=True):
        sides = study.disagreements(*pair, profiles)
        print(f"  {pair[0]} and {pair[1]}: {max(s.rank_differences[0] for s in sides):.0f}")
        for half, meta, side, colour in zip(
            row.subfigures(1, 2), pair, sides, ("C0", "C1"), strict=True
        ):
            half.suptitle(f"Fairer under {meta}", fontsize=10)
            for axes, rates, ranks in zip(
                half.subplots(1, 5), side.profiles, side.rank_differences, strict=True
            ):
                bars(axes, np.sort(rates), colour, f"by {ranks:.0f} ranks")
    return figure


def case_studies() -> None:
    print("\nCase study: wrongly flagged by COMPAS, by sex and race\n")
    print(
        fairsect.audit(
            load_compas(),
            sensitive=["sex", "race"],
            label="two_year_recid",
            score="decile_score",
            threshold=5,
            adverse=True,
            metric="predictive_equality",
            meta=["threshold=0.3:one-vs-all", "max:one-vs-mean", "mean:one-vs-mean:size"],
            subsets="none",
        )
    )
    print("\nCase study: high incomes in Adult, by sex, race and marital status\n")
    print(
        fairsect.audit(
            load_adult("train"),
            sensitive=["sex", "race", "marital_status"],
            label="income",
            positive=">50K",
            metric="statistical_parity",
            meta=["l1:one-vs-all", "threshold=0.05:one-vs-all"],
            subsets="none",
        )
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures"))
    parser.add_argument("--bundled", action="store_true")
    options = parser.parse_args(arguments)
    if options.bundled:
        predictions = pd.read_csv(BUNDLED)
    else:
        predictions = joint_predictions(load_adult("train"), load_adult("test"))
    figures = [figure_2(), figure_3(predictions), figure_4(), figure_5(), figure_6()]
    options.out.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate(figures, start=2):
        figure.savefig(options.out / f"figure-{number}.png", dpi=100)
    case_studies()
    print(f"\nThe figures are in {options.out}.")


if __name__ == "__main__":
    main()
