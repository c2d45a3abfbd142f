"""The Feature space page's plot with its slide and gallery. Its script is static/explorer.js."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tpmil.analysis.cloud import Cloud, separation
from tpmil.export.figures import umap_figure
from tpmil.export.layers import Layer
from tpmil.export.wording import title
from tpmil.ui import components, session
from tpmil.ui.payload import packed
from tpmil.workspace.cohort import CloudJob
from tpmil.workspace.library import Entry
from tpmil.workspace.workspace import workspace


@dataclass(frozen=True)
class Plot:
    title: str
    job: CloudJob
    cloud: Cloud


def explorer(
    plots: list[Plot], entries: Sequence[Entry], layer: Layer, groups: tuple[str, list[str]]
) -> None:
    """All plots show the same patches in the same colours. `groups` is a column and its values."""
    cloud, tasks = plots[0].cloud, plots[0].job.tasks
    nearest = cloud.distances.argmin(1) if cloud.prototypes else []
    data = {
        "sample": plots[0].job.key,
        "look": [layer.key, groups, *(plot.job.key for plot in plots)],
        "plots": [_plot(plot, layer, groups) for plot in plots],
        "slides": [
            {
                "key": entry.key,
                "name": entry.name,
                "url": workspace().show(task) if task.slide else None,
            }
            for entry, task in zip(entries, tasks, strict=True)
        ],
        "prototypes": list(map(title, cloud.prototypes)),
        "slideOf": packed(cloud.slides, "<i4"),
        "patchOf": packed(cloud.patches, "<i4"),
        "attention": packed(cloud.relative_attention, "<f4"),
        "nearest": packed(nearest, "u1"),
    }
    components.mount("explorer", "explorer", data, patch=session.ask_for_patch)


def _plot(plot: Plot, layer: Layer, groups: tuple[str, list[str]]) -> dict[str, Any]:
    figure = umap_figure(plot.cloud.embedding, plot.job.tasks[0].scorer()[0], layer)
    measure, note = separation(plot.cloud, groups[1]), ""
    if measure:
        note = f"Neighbours with the same {groups[0]}: {measure.share:.0%}"
        note += f" (by chance {measure.chance:.0%})"
    return {"title": plot.title, "note": note, "figure": json.loads(figure.to_json())}
