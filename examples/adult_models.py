"""The seven models of Monnier et al., section 4.1.2, trained on Adult with default settings.

Run as a script, this rebuilds the count table behind `fairsect demo adult`.
"""

from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fairsect
from fairsect.datasets import load_adult

BUNDLED = Path(fairsect.__file__).parent / "data" / "adult.csv"
ATTRIBUTES = ["sex", "race", "marital_status"]

# The paper gives no preprocessing or seeds. These are the most ordinary ones, and are not tuned.
MODELS = {
    "rbf": SVC(kernel="rbf"),
    "linear": SVC(kernel="linear"),
    "poly": SVC(kernel="poly"),
    "dct": DecisionTreeClassifier(random_state=0),
    "bag": BaggingClassifier(random_state=0),
    "rf": RandomForestClassifier(random_state=0),
    "boost": GradientBoostingClassifier(random_state=0),
}


def joint_predictions(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """How many people in `test` had each combination of attributes, label and predictions."""
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    features = encoder.fit_transform(train.drop(columns="income"))
    test_features = encoder.transform(test.drop(columns="income"))
    table = test[ATTRIBUTES].assign(high_income=(test.income == ">50K").astype(int))
    for name, model in MODELS.items():
        print(f"Training {name}", flush=True)
        table[name] = model.fit(features, train.income == ">50K").predict(test_features).astype(int)
    return table.groupby(list(table.columns)).size().rename("people").reset_index()


if __name__ == "__main__":
    counts = joint_predictions(load_adult("train"), load_adult("test"))
    counts.to_csv(BUNDLED, index=False, lineterminator="\n")
