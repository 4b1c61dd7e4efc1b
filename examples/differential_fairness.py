"""The experiment of Foulds et al. (ICDE 2020): plain, SF and DF classifiers on COMPAS.

    python examples/differential_fairness.py [--out FOLDER]

It draws each group's own ε and γ against its size, on held-out rows. It needs the torch extra.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split

import fairsect
from fairsect.datasets import load_compas
from fairsect.mitigation import FairMLPClassifier

SENSITIVE = ["race", "sex"]
COUNTS = ["juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
MEASURES = {"ε": "differential-fairness=1", "γ": "subgroup-fairness"}
# γ is about a twentieth of ε on these rows, so its strength is larger to match.
CLASSIFIERS = {
    "plain": {"strength": 0},
    "SF": {"meta": MEASURES["γ"], "strength": 1.0},
    "DF": {"meta": MEASURES["ε"], "strength": 0.1},
}


def predictions(**training) -> pd.DataFrame:
    """The held-out rows, with each classifier's probabilities."""
    frame = load_compas()
    X = pd.get_dummies(frame[["age", "c_charge_degree", *COUNTS, *SENSITIVE]], dtype=float)
    X, X_test, train, test = train_test_split(X, frame, test_size=0.3, random_state=0)
    for name, settings in CLASSIFIERS.items():
        model = FairMLPClassifier(target="probabilities", random_state=0, **settings, **training)
        model.fit(X, train.two_year_recid, sensitive_features=train[SENSITIVE])
        test = test.assign(**{name: model.predict_proba(X_test)[:, 1]})
    return test


def audit(rows: pd.DataFrame, sensitive: list[str], **reading) -> list:
    report = fairsect.audit(
        rows,
        sensitive=sensitive,
        label="two_year_recid",
        score=list(CLASSIFIERS),
        metric="selection_rate",
        meta=list(MEASURES.values()),
        **reading,
    )
    return report.results


def by_group(rows: pd.DataFrame) -> pd.DataFrame:
    """Each group's own ε and γ of the probabilities. A top-level one is held against its peers."""
    return pd.DataFrame(
        {
            "model": result.model,
            "measure": measure,
            "level": "intersection" if len(sensitive) > 1 else "top-level group",
            "share": group.share,
            "value": group.value,
        }
        for sensitive in (SENSITIVE, ["race"], ["sex"])
        for result in audit(rows, sensitive, soft=True, uncertainty="none")
        for measure, score in zip(MEASURES, result.scores, strict=True)
        for group in score.groups
        if len(group.key) == len(sensitive)
    )


def draw(groups: pd.DataFrame) -> Figure:
    figure = Figure((11, 4.5), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), MEASURES, strict=True):
        for (model, level), own in groups[groups.measure == measure].groupby(["model", "level"]):
            colour = f"C{list(CLASSIFIERS).index(model)}"
            style = {"marker": "o"} if level == "intersection" else {"marker": "s", "mfc": "none"}
            axes.plot(own.share, own.value, ls="", color=colour, label=f"{model}, {level}", **style)
        axes.set(
            xscale="log", xlabel="the group's share of the people", ylabel=f"its own {measure}"
        )
    axes.legend(fontsize=8)
    return figure


def main(arguments: list[str] | None = None, **training) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("figures"))
    folder = parser.parse_args(arguments).out
    rows = predictions(**training)
    groups = by_group(rows)
    small = groups.query("measure == 'ε' and level == 'intersection' and share < 0.02")
    soft, hard = audit(rows, SENSITIVE, soft=True), audit(rows, SENSITIVE, threshold=0.5)
    print(
        "| model | accuracy | ε, γ of probabilities | ε, γ of decisions | their noise floors ",
        end="",
    )
    print("| mean own ε of intersections under 2% |")
    for name, probabilities, decisions in zip(CLASSIFIERS, soft, hard, strict=True):
        cells = (
            f"{((rows[name] >= 0.5) == rows.two_year_recid).mean():.3f}",
            *(
                ", ".join(f"{s.value:.3f}" for s in each.scores)
                for each in (probabilities, decisions)
            ),
            ", ".join(f"{score.noise_floor:.3f}" for score in decisions.scores),
            f"{small[small.model == name].value.mean():.3f}",
        )
        print("|", " | ".join((name, *cells)), "|")
    folder.mkdir(parents=True, exist_ok=True)
    draw(groups).savefig(folder / "differential-fairness.png", dpi=100)


if __name__ == "__main__":
    main()
