"""Whether a model could have learnt the hospital in place of the disease."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy  # Its parts load at their first use, and not as the app starts.

from tpmil.cohort.splits import FOLDS, Split, deal_patients
from tpmil.evaluation.metrics import point_metrics
from tpmil.evaluation.summary import aligned, figure
from tpmil.names import natural_order
from tpmil.phrases import counted
from tpmil.tables import probability_columns

# Site and label are confounded if the site alone does this well, and chance does not explain it.
_CONFOUNDED_AUC, _CONFOUNDED_P = 0.6, 0.01
_PRINTED = 10


def site_alone(rows: pd.DataFrame, sites: Mapping[str, str]) -> dict[str, Any] | None:
    """How well the site predicts the label, from rows of slide_id, case_id and label.

    A patient is scored by the classes of their site's patients in the other folds. `p` tests
    whether site and label are independent. None unless there are two sites, and two classes with
    two patients each.
    """
    known = rows.assign(site=rows.slide_id.map(sites)).dropna(subset="site")
    patients = known.sort_values("slide_id").drop_duplicates(["case_id", "label"])
    patients = patients[patients.groupby("label").label.transform("size") > 1]
    if patients.site.nunique() < 2 or patients.label.nunique() < 2:
        return None
    rng, folds = np.random.default_rng(0), min(FOLDS, patients.label.value_counts().min())
    fold_of = patients.case_id.map(deal_patients(patients, folds, rng))
    counts, aucs = pd.crosstab(patients.site, patients.label), []
    for _, test in patients.groupby(fold_of):
        others = counts.sub(pd.crosstab(test.site, test.label), fill_value=0)
        # One more patient, of the cohort's mix, keeps a small or unseen site near the average.
        shares = (others + others.sum() / others.sum().sum()).div(others.sum(axis=1) + 1, axis=0)
        labels = counts.columns.get_indexer(test.label)
        aucs.append(point_metrics(labels, shares.loc[test.site, counts.columns].to_numpy())[0])
    shuffles = scipy.stats.MonteCarloMethod(n_resamples=1999, batch=100, rng=rng)
    p = float(scipy.stats.chi2_contingency(counts, correction=False, method=shuffles).pvalue)
    auc = float(pd.Series(aucs, dtype=float).mean())
    confounded = auc >= _CONFOUNDED_AUC and p <= _CONFOUNDED_P
    return {"sites": len(counts), "auc": auc, "p": p, "confounded": confounded}


def site_metrics(
    predictions: pd.DataFrame, sites: Mapping[str, str], classes: Sequence[str]
) -> dict[str, Any]:
    """`by_site` and `site_alone` for metrics.json, or nothing if no slide's site is known."""
    columns = probability_columns(classes)
    rows = predictions[predictions.label.isin(classes) & predictions.slide_id.isin(sites)]
    rows = rows.dropna(subset=columns).drop_duplicates("slide_id")
    if rows.empty:
        return {}
    by_site: dict[str, Any] = {}
    for site, own in rows.groupby(rows.slide_id.map(sites)):
        labels = own.label.map(classes.index).to_numpy(int)
        auc, accuracy = point_metrics(labels, own[columns].to_numpy(float))
        by_site[str(site)] = {
            "slides": len(own),
            "patients": int(own.case_id.nunique()),
            "labels": {name: int((own.label == name).sum()) for name in classes},
            "auc": auc,
            "accuracy": accuracy,
        }
    order = sorted(by_site, key=lambda site: (-by_site[site]["slides"], natural_order(site)))
    return {"by_site": {s: by_site[s] for s in order}, "site_alone": site_alone(rows, sites)}


def holds_sites_out(splits: Sequence[Split], sites: Mapping[str, str]) -> bool:
    """Whether no fold has a site both in its test set and outside it, by whatever means."""
    return bool(sites) and all(
        set(map(sites.get, split.test)).isdisjoint(map(sites.get, split.train + split.val))
        for split in splits
    )


def site_caution(
    alone: dict[str, Any] | None,
    held_out: bool | None = None,
    aucs: Sequence[float | None] = (),
    remedy: str = "use --group-by site",
) -> str:
    """What the sites mean for the scores. `aucs` are the folds', once they are known.

    A validation has no folds, and its `held_out` is None.
    """
    if held_out:
        return (
            "Each slide was tested by a model that had seen no slide from its site. The 95% "
            f"intervals allow for the choice of patients, but not of sites.{_across_folds(aucs)}"
        )
    if not (alone and alone["confounded"]):
        return ""
    advice = f" To test it on hospitals that it has not seen, {remedy}."
    return (
        "The site and the label are confounded: the site alone predicts the label with an AUC of "
        f"{alone['auc']:.2f}. A model can score well here by recognising a hospital’s stain or "
        f"scanner.{advice * (held_out is False)}"
    )


def _across_folds(aucs: Sequence[float | None]) -> str:
    known = np.array([auc for auc in aucs if auc is not None])
    if len(set(known)) < 2:
        return ""
    interval = scipy.stats.t.interval(0.95, len(known) - 1, known.mean(), scipy.stats.sem(known))
    low, high = np.clip(interval, 0, 1)
    return f" Allowing for both, the AUC’s interval over the folds is {low:.3f} to {high:.3f}."


def describe_sites(metrics: dict[str, Any]) -> Iterator[str]:
    """The largest sites' scores, for the console."""
    by_site, alone = metrics.get("by_site", {}), metrics.get("site_alone")
    if len(by_site) < 2:
        return
    rows = [["Site", "AUC", "Accuracy", "Slides"]]
    for site, scores in list(by_site.items())[:_PRINTED]:
        labels = ", ".join(f"{count} {name}" for name, count in scores["labels"].items() if count)
        rows.append([site, figure(scores["auc"]), figure(scores["accuracy"]), labels])
    yield "\n" + aligned(rows)
    if len(by_site) > _PRINTED:
        yield f"The report has {counted(len(by_site) - _PRINTED, 'more site')}."
    if alone:
        yield f"The site alone predicts the label with an AUC of {alone['auc']:.3f}."
