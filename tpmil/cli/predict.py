"""`tpmil predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tpmil.cli import options
from tpmil.memory import lasting_imports


def predict(
    inputs: Annotated[list[Path], Argument(help="Slides or feature files, or folders of them.")],
    out: options.Out,
    model: Annotated[
        Path | None, Option(help="A checkpoint or a training run. By default the demo model.")
    ] = None,
    export: Annotated[
        str,
        Option(
            help="More files for each slide: any of png, geojson, report and umap, "
            "joined by commas."
        ),
    ] = "",
    overlap: Annotated[
        float,
        Option(
            help="Overlap patches by 0.5 or 0.75, for finer PNG maps and cells.csv. The "
            "prediction stays the same."
        ),
    ] = 0,
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    classes: options.Classes = None,
    annotations: options.Annotations = None,
    region_classes: options.RegionClasses = None,
    unmarked: options.Unmarked = "auto",
    features: Annotated[
        Path | None,
        Option(help="A folder of the slides' feature files, so that they need no encoding."),
    ] = None,
    weights: options.Weights = None,
    slide_mpp: options.SlideMpp = None,
    keep_ink: options.KeepInk = False,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Classify slides, and write each patch's attention and nearest prototype.

    With --labels or --annotations, also write the model's scores as metrics.json and report.html.
    """
    arguments = dict(locals())
    with lasting_imports():
        from tpmil.pipeline.prediction.predict import predict

    raise Exit(int((predict(**arguments).status == "failed").any()))
