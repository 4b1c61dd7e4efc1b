import adult_models
import differential_fairness
import pytest
import reproduce_paper

from fairsect.datasets import load_adult


def test_the_reproduction(data_folder, tmp_path, capsys):
    reproduce_paper.main(["--bundled", "--out", str(tmp_path)])
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"figure-{n}.png" for n in range(2, 7)
    ]
    assert "Read 7,214 rows" in capsys.readouterr().out


def test_the_seven_models_on_a_few_rows(data_folder):
    counts = adult_models.joint_predictions(load_adult("train")[:500], load_adult("test")[:200])
    assert counts.people.sum() == 200
    assert ",".join(counts.columns) == adult_models.BUNDLED.read_text().splitlines()[0]


@pytest.mark.needs("torch")
def test_the_published_experiment(data_folder, tmp_path, capsys):
    differential_fairness.main(
        ["--out", str(tmp_path)], warmup_epochs=1, patience=1, batch_size=1024
    )
    assert (tmp_path / "differential-fairness.png").exists()
    rows = [line.split("|")[1:] for line in capsys.readouterr().out.splitlines()[1:]]
    epsilon = {row[0].strip(): float(row[2].split(",")[0]) for row in rows}
    assert list(epsilon) == ["plain", "SF", "DF"]
    assert epsilon["DF"] < epsilon["plain"] / 2
