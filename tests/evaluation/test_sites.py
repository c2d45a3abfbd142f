import numpy as np
import pandas as pd
import pytest

from tpmil.evaluation.sites import describe_sites, site_alone, site_caution, site_metrics


def cohort(labels, sites):
    names = [f"s{number}" for number in range(len(labels))]
    rows = pd.DataFrame({"slide_id": names, "case_id": names, "label": list(labels)})
    return rows, dict(zip(names, map(str, sites), strict=True))


def test_the_site_alone_scores_what_it_knows_of_the_label():
    found = site_alone(*cohort("A" * 160 + "B" * 40 + "A" * 40 + "B" * 160, [0] * 200 + [1] * 200))
    assert found["auc"] == pytest.approx(0.8) and found["confounded"]
    assert "AUC of 0.80" in site_caution(found) and "--group-by" in site_caution(found, False)


@pytest.mark.parametrize(("patients", "sites"), [(20, 3), (120, 60), (400, 8)])
def test_sites_that_know_nothing_of_the_label_score_chance_however_small(patients, sites):
    rng = np.random.default_rng(0)
    labels = "AAB" * (patients // 3)
    found = [site_alone(*cohort(labels, rng.integers(sites, size=len(labels)))) for _ in range(12)]
    assert np.mean([each["auc"] for each in found]) == pytest.approx(0.5, abs=0.1)
    assert not any(map(site_caution, found))


def test_a_patients_many_slides_do_not_predict_each_other():
    rows, sites = cohort("A" * 50 + "B" * 50, np.arange(100) // 5)
    assert site_alone(rows, sites)["confounded"]
    assert site_alone(rows.assign(case_id=rows.slide_id.map(sites)), sites)["auc"] == 0.5


def test_each_site_gets_its_scores_and_unknown_ones_are_left_out():
    rows, sites = cohort("AABBAAA", ["05"] * 4 + ["=x"] * 3)
    rows = rows.assign(p_B=[0.1, 0.7, 0.6, 0.9, 0.2, 0.8, 0.9], p_A=lambda rows: 1 - rows.p_B)
    del sites["s6"]
    found = site_metrics(rows, sites, ("A", "B"))
    assert found["by_site"] == {
        "05": {
            "slides": 4,
            "patients": 4,
            "labels": {"A": 2, "B": 2},
            "auc": 0.75,
            "accuracy": 0.75,
        },
        "=x": {
            "slides": 2,
            "patients": 2,
            "labels": {"A": 2, "B": 0},
            "auc": None,
            "accuracy": 0.5,
        },
    }
    assert "\n05    0.750  0.750     2 A, 2 B" in next(describe_sites(found))
    assert site_metrics(rows, {}, ("A", "B")) == {}
    assert site_alone(rows, dict.fromkeys(sites, "only")) is None
