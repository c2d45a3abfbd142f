import pandas as pd

import tpmil
from tests.cohorts import write_uncertain_cohort
from tpmil.evaluation.results import read_evaluation
from tpmil.render.account import account_of


def test_the_account_counts_the_runs_answers_and_owns_up_to_guessing(tmp_path):
    write_uncertain_cohort(tmp_path)
    sheet, accounts = pd.read_csv(tmp_path / "labels.csv"), {}
    shuffled = sheet.assign(label=sheet.label.sample(frac=1, random_state=0).to_numpy())
    shuffled.drop(columns="case_id").to_csv(tmp_path / "shuffled.csv", index=False)
    for name in "shuffled", "labels":
        inputs = tmp_path / "features", tmp_path / f"{name}.csv", tmp_path / name
        answers = tpmil.train(*inputs, method="mean", folds=2, workers=1).predictions
        accounts[name] = account_of(read_evaluation(tmp_path / name), "")

    account, is_b, called_b = accounts["labels"], answers.label == "B", answers.prediction == "B"
    assert account.headline == f"It classified {(is_b == called_b).sum()} of 110 slides correctly"
    assert "always answering “A” would get 70%" in account.text and not account.cautions
    rare = account.classes[1]
    assert (rare.slides, rare.found, rare.called) == (33, (is_b & called_b).sum(), called_b.sum())
    by_slide = account_of(read_evaluation(tmp_path / "labels"), "", knows_patients=False)
    assert "its patient" not in by_slide.text and "names no patients" in by_slide.cautions[0]
    assert "not clearly better than guessing" in accounts["shuffled"].headline
    assert "missed most slides of “B”" in accounts["shuffled"].cautions[1]
