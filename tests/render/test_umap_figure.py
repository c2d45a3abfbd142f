from dataclasses import replace

import numpy as np

from tpmil.analysis.umap_layout import UmapLayout
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import network_from, read_checkpoint
from tpmil.render.column_layers import column_layer
from tpmil.render.umap_figure import umap_figure


def test_among_many_prototypes_those_that_crowd_share_a_label():
    demo, names = read_checkpoint(demo_model_path()), tuple(f"C{n}" for n in range(11))
    weights = demo.network.state_dict()
    weights["prototypes"] = weights["prototypes"].repeat(3, 1)
    model = replace(demo, network=network_from(weights), classes=names)
    places = np.array([[0, 0]] * 10 + [[5, 5], [10, 10]], np.float32)
    layout = UmapLayout(
        patches=places, prototypes=places, reference=places[:0], reference_nearest=np.empty(0)
    )

    figure = umap_figure(layout, model, column_layer("site", ["A"], np.zeros(12, int), {}))

    labels = figure.layout.annotations
    assert [label.text for label in labels] == ["10 prototypes", "C10", "Other tissue"]
    assert labels[0].hovertext.split("<br>") == list(names[:10])
