"""TPMIL from Python, for notebooks and scripts."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
from PIL import Image

from tpmil.analysis.embedding import UmapSettings, embed
from tpmil.analysis.finer import FinerMap, cells_across
from tpmil.analysis.result import check_fit
from tpmil.analysis.search import closest, searchable
from tpmil.errors import TPMILError
from tpmil.export.case import Case
from tpmil.export.figures import umap_figure
from tpmil.export.layers import Layer, layers
from tpmil.export.pictures import draw_picture
from tpmil.export.tables import cell_table, patch_table
from tpmil.features.bag import Bag
from tpmil.files import demo_model_path
from tpmil.model.model import Model
from tpmil.model.run import Run, load_model
from tpmil.slides.slide import Slide, open_slide
from tpmil.workspace.encoding import Hardware
from tpmil.workspace.models import cached_run
from tpmil.workspace.refining import refine
from tpmil.workspace.task import Task

__all__ = ["Result", "TPMILError", "analyse", "load_model", "open_slide"]


@dataclass(frozen=True, repr=False)
class Result:
    """What `analyse` found. A `layer` is "attention", "prototypes", or a prototype's name."""

    case: Case
    bag: Bag
    model: Model

    def __repr__(self) -> str:
        return f"<Result {self.bag.slide_id}: {self.prediction or self.status}>"

    @property
    def prediction(self) -> str | None:
        """None for an unfamiliar slide."""
        return self.case.analysis.prediction

    @property
    def status(self) -> str:
        return self.case.analysis.status

    @property
    def probabilities(self) -> pd.Series:
        return pd.Series(self.case.analysis.probabilities, self.model.classes)

    def table(self) -> pd.DataFrame:
        """A row for each patch, as in patches.csv."""
        return patch_table(self.case.analysis)

    def cells(self) -> pd.DataFrame:
        """A row for each cell of the finer map, as in cells.csv."""
        if self.case.finer is None:
            raise TPMILError("There is no finer map: give `analyse` an overlap, such as 0.5.")
        return cell_table(self.case.finer)

    def overlay(self, layer: str = "attention") -> Image.Image:
        """A map over the thumbnail, with its legend and scale bar. The slide must still be open."""
        if self.bag.grid is None:
            raise TPMILError(f"The features of {self.bag.slide_id} do not say where they lie.")
        return Image.open(io.BytesIO(draw_picture(self.case, self._layer(layer, self.case.finer))))

    def umap(
        self,
        layer: str | None = None,
        *,
        neighbours: int = 15,
        min_dist: float = 0.3,
        seed: int = 0,
    ) -> go.Figure:
        """The patches around the prototypes, by default coloured by the nearest one."""
        colouring = self._layer(layer or ("prototypes" if self.model.prototypes else "attention"))
        embedding = embed(self.bag.features, self.model, UmapSettings(neighbours, min_dist, seed))
        return umap_figure(embedding, self.model, colouring)

    def similar(self, patch: int, among: "Sequence[Result]" = (), count: int = 12) -> pd.DataFrame:
        """The patches closest to a row of `table()`, in this slide or `among` others."""
        results, model = among or [self], self.case.run.model
        for result in results:
            check_fit(result.bag, model)
        query = searchable(self.bag.features[[patch]], model)[0]
        found = closest(query, (searchable(each.bag.features, model) for each in results), count)
        found.insert(0, "slide_id", [results[n].bag.slide_id for n in found.pop("slide")])
        return found.head(count)

    def _layer(self, name: str, finer: FinerMap | None = None) -> Layer:
        names = ["attention", *(["prototypes"] if self.model.prototypes else [])]
        names += self.model.prototypes
        if name not in names:
            raise TPMILError(f"There is no layer “{name}”. Choose from {', '.join(names)}.")
        analysis = self.case.analysis
        return layers(finer or analysis, self.case.colours, analysis)[names.index(name)]


def analyse(
    slide: Slide | None = None,
    model: Run | None = None,
    *,
    features: Path | str | None = None,
    case_id: str | None = None,
    overlap: float = 0,
    device: str = "auto",
    precision: str = "auto",
) -> Result:
    """Score a slide, its feature file, or both, under a model: by default the demo model.

    Given `features`, nothing is encoded. `case_id` names the patient, so that a run can score one
    of its own with the fold that held them out. An `overlap` of 0.5 or 0.75 encodes shifted patches
    too, for a finer `overlay()` and `cells()`, and changes nothing else.
    """
    if not (slide or features):
        raise TPMILError("There is nothing to analyse: give a slide, or features=PATH.")
    if overlap:
        cells_across(overlap)  # To fail now, and not after the encoding.
    run, hardware = model or cached_run(demo_model_path()), Hardware(device, precision)
    source = Path(features) if features else None
    task = Task(run.path, slide.path if slide else None, source, case_id, hardware=hardware)
    bag = task.bag(slide)
    analysis = task.analyse(slide, bag)
    finer = refine(task, slide, analysis, overlap) if overlap else None
    return Result(Case(analysis, run, slide, finer=finer), bag, task.scorer()[0])
