"""Is the nearest prototype the patch's true class, after training on slide labels alone?

    TPMIL_TEST_DATA=... python -m benchmarks.prototype_maps results.csv

Each result is added to the file as it finishes, and a second run skips what is already there.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.ablations import ABLATIONS
from benchmarks.bags import SCENARIOS, colon_patches, mix_bags, split_patches
from benchmarks.models import analyse, nearest_names, train
from tpmil.model.model import NEGATIVE
from tpmil.tables import read_table, write_table
from tpmil.training.methods import METHODS
from tpmil.training.parallel import one_thread

VARIANTS = {"tpmil": METHODS["tpmil"], "paper": METHODS["paper"], **ABLATIONS}


def patch_scores(call, scenario, test):
    """`call` names patches by their features."""
    called, is_normal = call(test.features), test.classes == NEGATIVE
    scores = {
        "balanced": balanced_accuracy_score(test.classes, called),
        "tumour_found": np.mean(called[~is_normal] != NEGATIVE),
        "normal_miscalled": np.mean(called[is_normal] != NEGATIVE),
    }
    if scenario.tissue == "colon":
        other = scenario.own_patches(colon_patches("other"))
        scores["other_stains"] = balanced_accuracy_score(other.classes, call(other.features))
    return scores


def model_scores(model, scenario, test, seed):
    """On unseen patches, and on as many new bags of them as the model was trained on."""
    # The bags share their patches, so each patch is scored once.
    each = analyse(model, test.features)
    scores, logits = torch.from_numpy(each.scores), torch.from_numpy(each.patch_logits)
    right = [
        model.classes[(scores[rows].softmax(0) @ logits[rows]).argmax()] == label
        for label, rows in mix_bags(test, scenario, seed)
    ]
    by_patch = patch_scores(partial(nearest_names, model), scenario, test)
    return by_patch | {"slides_right": np.mean(right)}


def measure(variant, scenario, seed, final, marked=0):
    patches, test = split_patches(scenario, seed)
    if variant == "regression":  # It is told every training patch's class.
        regression = LogisticRegression(class_weight="balanced", max_iter=2000)
        model = make_pipeline(StandardScaler(), regression).fit(patches.features, patches.classes)
        return patch_scores(model.predict, scenario, test)
    kind = "final" if final else "fold"
    model = train(patches, scenario, seed, marked, method=VARIANTS[variant], kind=kind)
    return model_scores(model, scenario, test, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument(
        "--methods", nargs="+", choices=["regression", *VARIANTS], default=["regression", "tpmil"]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--final", action="store_true", help="test the final model, not a fold's")
    parser.add_argument("--marked", type=int, default=0, help="bags of each label with outlines")
    options = parser.parse_args()
    rows = read_table(options.results).to_dict("records") if options.results.exists() else []
    done = {(row["method"], row["scenario"], row["seed"]) for row in rows}
    for variant, name, seed in product(options.methods, options.scenarios, options.seeds):
        method = variant + ", final model" * options.final
        method += f", {options.marked} marked" * bool(options.marked)
        if (method, name, seed) in done:
            continue
        with one_thread():
            scores = measure(variant, SCENARIOS[name], seed, options.final, options.marked)
        rows.append({"scenario": name, "method": method, "seed": seed, **scores})
        write_table(pd.DataFrame(rows), options.results)
        print(name, method, seed, *(f"{k}={v:.4f}" for k, v in scores.items()), flush=True)
    table = pd.DataFrame(rows).drop(columns="seed").groupby(["scenario", "method"])
    print(table.agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
