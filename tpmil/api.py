"""TPMIL from Python, for notebooks and scripts."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import NDArray
from PIL import Image

from tpmil.analysis.finer_map import OVERLAPS, FinerMap
from tpmil.analysis.scoring import check_fit
from tpmil.analysis.search import closest, searchable
from tpmil.analysis.umap_layout import UmapSettings, lay_out
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError, check_option
from tpmil.export.pictures import draw_picture
from tpmil.export.tables import cell_table, patch_table
from tpmil.features.bag import Bag
from tpmil.model.run import Run, load_model
from tpmil.pipeline.annotations import annotations_of
from tpmil.pipeline.compare import compare
from tpmil.pipeline.extract import extract
from tpmil.pipeline.prediction.predict import chosen_model, predict
from tpmil.pipeline.slide.analyse import analyse_slide
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.finer_map import refine
from tpmil.pipeline.slide.task import corrections_of, plan_tasks
from tpmil.pipeline.training.train import train
from tpmil.progress import ProgressCallback
from tpmil.progress_bar import progress_bar
from tpmil.render.layers import Layer, layers
from tpmil.render.slide_result import SlideResult
from tpmil.render.umap_figure import umap_figure
from tpmil.slides import slide as slides
from tpmil.slides.slide import Slide

__all__ = [
    "Result",
    "TPMILError",
    "analyse",
    "compare",
    "extract",
    "load_model",
    "open_slide",
    "predict",
    "train",
]


@dataclass(frozen=True, repr=False)
class Result:
    """What `analyse` found. A `layer` is "attention", "prototypes", or a prototype's name."""

    shown: SlideResult
    bag: Bag
    run: Run

    def __repr__(self) -> str:
        words = self.prediction, None if self.status == "ok" else self.status
        return f"<Result {self.bag.slide_id}: {', '.join(filter(None, words))}>"

    @property
    def prediction(self) -> str | None:
        """None for an unfamiliar slide, and under a model that gives no prediction."""
        return self.shown.analysis.prediction

    @property
    def status(self) -> str:
        return self.shown.analysis.status

    @property
    def warnings(self) -> list[str]:
        """What the app shows beside the prediction, such as that it is from a sample."""
        return self.shown.analysis.warnings

    @property
    def probabilities(self) -> pd.Series:
        return pd.Series(self.shown.analysis.probabilities, self.shown.model.classes)

    @property
    def calibrated(self) -> bool:
        """False for a model that was imported, or trained by a release before 0.2."""
        return self.shown.model.calibration is not None

    @property
    def not_ruled_out(self) -> tuple[str, ...]:
        """The prediction, then each other class that is not ruled out.

        It is empty for an unfamiliar slide or an uncalibrated model, where nothing is claimed.
        """
        return self.shown.analysis.not_ruled_out

    @property
    def embedding(self) -> NDArray[np.float32]:
        """The slide as one vector [H]: the attention-weighted mean of its refined features."""
        return self.shown.analysis.embedding

    def refined_features(self) -> NDArray[np.float32]:
        """[M, H], in the order of `table()`: the patches in the space where the prototypes lie."""
        return self.shown.model.network.project(self.bag.features).numpy()

    def table(self) -> pd.DataFrame:
        """A row for each patch, as in patches.csv."""
        return patch_table(self.shown.analysis)

    def cells(self) -> pd.DataFrame:
        """A row for each cell of the finer map, as in cells.csv."""
        if self.shown.finer is None:
            raise TPMILError("There is no finer map: give `analyse` an overlap, such as 0.5.")
        return cell_table(self.shown.finer)

    def overlay(self, layer: str | None = None) -> Image.Image:
        """A map over the thumbnail, with its legend and scale bar. The slide must still be open.

        It is of attention by default, or of the prototypes if the model gives no prediction.
        """
        layer = layer or ("attention" if self.shown.model.gives_verdict else "prototypes")
        if self.bag.grid is None:
            raise TPMILError(
                f"The features of {self.bag.slide_id} do not say where their patches lie, so no "
                "map can be drawn. table() and umap() need no coordinates."
            )
        return Image.open(
            io.BytesIO(draw_picture(self.shown, self._layer(layer, self.shown.finer)))
        )

    def umap(
        self,
        layer: str | None = None,
        *,
        neighbours: int = 15,
        min_dist: float = 0.3,
        seed: int = 0,
    ) -> go.Figure:
        """The patches around the prototypes, by default coloured by the nearest one."""
        colouring = self._layer(
            layer or ("prototypes" if self.shown.model.prototypes else "attention")
        )
        embedding = lay_out(
            self.bag.features, self.shown.model, UmapSettings(neighbours, min_dist, seed)
        )
        return umap_figure(embedding, self.shown.model, colouring)

    def similar(self, patch: int, among: "Sequence[Result]" = (), count: int = 12) -> pd.DataFrame:
        """The patches closest to a row of `table()`, in this slide or `among` others."""
        results, model = among or [self], self.run.model
        for result in results:
            check_fit(result.bag, model)
        query = searchable(self.bag.features[[patch]], model)[0]
        found = closest(query, (searchable(each.bag.features, model) for each in results), count)
        found.insert(0, "slide_id", [results[n].bag.slide_id for n in found.pop("slide")])
        return found.head(count)

    def _layer(self, name: str, finer: FinerMap | None = None) -> Layer:
        analysis = self.shown.analysis
        names = {f"closeness-{index}": each for index, each in enumerate(analysis.prototypes)}
        by_name = {
            layer.title if layer.signed else names.get(layer.key, layer.key): layer
            for layer in layers(finer or analysis, self.shown.colours, analysis)
        }
        if name not in by_name:
            raise TPMILError(f"There is no layer “{name}”. Choose from {', '.join(by_name)}.")
        return by_name[name]


def open_slide(path: Path | str, mpp: float | None = None, keep_ink: bool = False) -> Slide:
    """`mpp` replaces the file's scale, and `keep_ink` has what looks like ink analysed too.

    Without them, what was corrected for this slide in the app applies.
    """
    path = Path(path).absolute()
    saved = corrections_of([SlideRecord(path)], keep_ink)[path]
    return slides.open_slide(path, mpp=saved.mpp if mpp is None else mpp, keep_ink=saved.keep_ink)


def analyse(
    slide: Slide | Path | str | None = None,
    model: Run | Path | str | None = None,
    *,
    features: Path | str | None = None,
    annotations: Path | str | None = None,
    case_id: str | None = None,
    overlap: float = 0,
    device: str = "auto",
    precision: str = "auto",
    progress: ProgressCallback | None = None,
) -> Result:
    """Score a slide, its feature file, or both, under a model: by default the demo model.

    The slide and the model are paths, or what `open_slide` and `load_model` return.
    Given `features`, nothing is encoded, unless they are a sample that `slide` can complete.
    `annotations` is a folder of files, whose Ignore and Include regions apply beside the app's.
    `case_id` names the patient, so that a run can score one of its own with the fold that held them
    out. An `overlap` of 0.5 or 0.75 encodes shifted patches too, for a finer `overlay()` and
    `cells()`, and changes nothing else.
    """
    if not (slide or features):
        raise TPMILError("There is nothing to analyse: give a slide, or features=PATH.")
    if overlap:
        check_option("overlap", overlap, OVERLAPS)
    run = chosen_model(model)
    if isinstance(slide, Path | str):
        slide = open_slide(slide)  # It stays open for the result's pictures.
    source = Path(features).absolute() if features else None
    record = SlideRecord(slide.path if slide else None, source, case_id=case_id or "")
    regions = annotations_of([record], Path(annotations) if annotations else None).regions
    (task,) = plan_tasks(run, [record], EncoderOptions(device, precision), annotations=regions)
    task = replace(task, corrections=slide.corrections) if slide else task
    with progress_bar(progress) as report:
        analysis, bag = analyse_slide(task, slide, report)
        finer = refine(task, slide, analysis, overlap, report) if overlap else None
    return Result(SlideResult(analysis, task.model, slide, finer=finer), bag, run)
