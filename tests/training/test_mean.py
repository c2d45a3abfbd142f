from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tpmil
from tests.cohorts import load_cohort, write_cohort
from tpmil.features.files import read_bag
from tpmil.training.loop import TrainingConfig, best_epoch
from tpmil.training.mean import fit_mean, linear_network
from tpmil.training.methods import METHODS


@pytest.mark.parametrize("labels", ["AB", "ABC"])
def test_the_network_is_scikit_learns_logistic_regression_on_the_mean(tmp_path, labels):
    write_cohort(tmp_path, labels)
    cohort = load_cohort(tmp_path)
    train = cohort.members[3:]
    # The fifth step's penalty is 100.
    network = fit_mean(
        TrainingConfig(cohort, train, (), replace(METHODS["mean"], epochs=5), (0,))
    ).network
    theirs = make_pipeline(StandardScaler(), LogisticRegression(alpha=100, class_weight="balanced"))
    theirs.fit([member.mean for member in train], [member.label for member in train])
    for member in cohort.members:
        output = network(read_bag(member.path).features)
        assert output.logits.softmax(0).tolist() == pytest.approx(
            theirs.predict_proba([member.mean])[0], abs=2e-3
        )
        assert not output.scores.any()


def test_wide_features_get_a_narrow_network_that_is_still_exact():
    rng = np.random.default_rng(0)
    weights, bias, patches = (
        rng.normal(size=(3, 900)),
        rng.normal(size=3),
        rng.normal(size=(7, 900)),
    )
    network = linear_network(weights, bias, rng.normal(size=(300, 900)))
    assert network.projector.out_features == 512
    logits = network(torch.tensor(patches).float()).logits
    assert logits.tolist() == pytest.approx(weights @ patches.mean(0) + bias, abs=1e-3)


def test_the_validation_set_chooses_the_penalty(tmp_path):
    write_cohort(tmp_path)
    cohort = load_cohort(tmp_path)
    train, val = cohort.members[::2], cohort.members[1::2]
    wrong = tuple(replace(member, label="AB"[member.label == "A"]) for member in val)
    fits = [fit_mean(TrainingConfig(cohort, train, v, METHODS["mean"], (0,))) for v in (val, wrong)]
    assert [best_epoch(fit.history) for fit in fits] == [METHODS["mean"].epochs, 1]
    assert fits[0].network.classifier.weight.norm() > 100 * fits[1].network.classifier.weight.norm()


def test_its_run_is_an_ordinary_model(tmp_path):
    write_cohort(tmp_path)
    features = tmp_path / "features"
    run = tpmil.train(features, tmp_path / "labels.csv", tmp_path / "run", method="mean", workers=1)
    table = tpmil.predict(features, tmp_path / "out", model=tmp_path / "run", export="report")
    trained = run.predictions.sort_values("slide_id")
    assert table.p_A.tolist() == pytest.approx(trained.p_A.tolist(), abs=1e-6)
    assert run.metrics["auc"]["mean"] == 1 and run.model.method == "mean"
    with h5py.File(tmp_path / "placed.h5", "w") as file:
        file["features"] = torch.load(features / "A0.pt").numpy()
        file["coords"] = 256 * np.indices((4, 4)).reshape(2, -1).T
    drawn = tpmil.predict(
        tmp_path / "placed.h5", tmp_path / "maps", model=run, export="png,geojson,report"
    )
    assert drawn.prediction[0] == "A" and (tmp_path / "maps/placed/attention.png").is_file()
    result = tpmil.analyse(features=features / "A0.pt", model=run)
    assert result.table().attention.tolist() == pytest.approx([1 / 16] * 16)
    assert set(result.similar(0, count=4).patch) < set(range(8))  # The tumour's patches.
