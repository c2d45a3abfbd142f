def test_demo_draws_the_cohort_that_its_options_ask_for(tpmil, tmp_path, monkeypatch):
    asked = {}
    monkeypatch.setattr("tpmil.demo.cohort.draw_cohort", lambda _, **kw: asked.update(kw) or "ab")
    outcome = tpmil("demo", tmp_path, "--count", 2, "--seed", 7, "--subtypes", 1, "--normal")
    assert outcome.status == 0 and "Drew 2 synthetic slides" in outcome.said
    assert asked == {"count": 2, "seed": 7, "labels": ("Adenocarcinoma", "Normal")}
