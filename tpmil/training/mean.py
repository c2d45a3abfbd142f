"""The baseline that any model should beat: logistic regression on each slide's mean feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tpmil.cohort.members import LabelledSlide
from tpmil.evaluation.metrics import Floats, point_metrics
from tpmil.model.network import Network, floored
from tpmil.progress import Progress, ProgressCallback, ignore_progress
from tpmil.training.loop import Epoch, Fit, TrainingConfig, best_epoch

_DIRECTIONS = 256


def fit_mean(config: TrainingConfig, progress: ProgressCallback = ignore_progress) -> Fit:
    """Each "epoch" is a fit with a weaker L2 penalty, so the penalty is chosen as an epoch is."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.utils.class_weight import compute_sample_weight

    means = np.array([member.mean for member in config.train], np.float64)
    centre, spread = means.mean(0), floored(means.std(0))

    def table(members: Sequence[LabelledSlide]) -> tuple[Floats, NDArray[np.int64]]:
        features = (np.array([member.mean for member in members]) - centre) / spread
        return features, np.array([config.cohort.classes.index(m.label) for m in members])

    def scores(features: Floats, labels: NDArray[np.int64]) -> tuple[Any, ...]:
        chances, even = model.predict_proba(features), compute_sample_weight("balanced", labels)
        loss = log_loss(labels, chances, sample_weight=even, labels=model.classes_)
        return float(loss), *point_metrics(labels, chances)

    train, val = table(config.train), table(config.val) if config.val else None
    # Classes weigh alike, as they do when the other methods draw their slides.
    model = LogisticRegression(class_weight="balanced", max_iter=5000, warm_start=True)
    history: list[Epoch] = []
    with threadpool_limits(1):  # So that the result is the same on any number of cores.
        for epoch in range(1, config.method.epochs + 1):
            model.set_params(alpha=10 ** ((9 - epoch) / 2)).fit(*train)
            history.append(Epoch(epoch, scores(*train)[0], *(scores(*val) if val else ())))
            if best_epoch(history) == epoch:
                weights, bias = model.coef_.copy(), model.intercept_.copy()
            progress(Progress("Training", epoch, config.method.epochs))
        network = linear_network(weights, bias, train[0])
    network.mean, network.std = torch.tensor(centre).float(), torch.tensor(spread).float()
    return Fit(network, tuple(history))


def linear_network(weights: Floats, bias: Floats, slides: Floats) -> Network:
    """The network whose logits are weights·mean(f) + bias, for scikit-learn's weights [K or 1, D].

    Its attention is flat, and x = ReLU(x) − ReLU(−x) carries each direction through the projection.
    Beside the directions that decide, it keeps those in which the `slides` [N, D] vary most, so
    that the feature space and the search for similar patches still have something to show.
    """
    if len(weights) == 1:  # Of two classes, scikit-learn has only the second's log-odds.
        weights, bias = np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    principal = np.linalg.svd(slides, full_matrices=False).Vh
    basis = np.linalg.qr(np.vstack([weights, principal])[: max(_DIRECTIONS, len(weights))].T).Q.T
    both_signs = np.vstack([basis, -basis])
    network = Network(basis.shape[1], len(weights), 0, len(both_signs), gate=1)
    for parameter in network.eval().requires_grad_(False).parameters():
        parameter.zero_()
    network.projector.weight.copy_(torch.tensor(both_signs))
    network.classifier.weight.copy_(torch.tensor(weights @ both_signs.T))
    network.classifier.bias.copy_(torch.tensor(bias))
    return network
