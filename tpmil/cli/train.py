"""`tpmil train`: cross-validate a method on a cohort, then train it on all of it."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tpmil.cli.options import (
    Classes,
    Device,
    EncoderName,
    InputSize,
    LabelColumn,
    Labels,
    Mpp,
    Out,
    PatchSize,
    RegionClasses,
    Unmarked,
)
from tpmil.memory import lasting_imports


def train(
    out: Out,
    features: Annotated[
        Path | None, Option(help="The folder of feature files, one per slide.")
    ] = None,
    labels: Labels = None,
    like: Annotated[
        Path | None,
        Option(help="A run whose cohort, labels, folds and settings to repeat. Options override."),
    ] = None,
    method: Annotated[
        Literal["tpmil", "paper", "abmil", "clam", "mean"] | None,
        Option(
            help="By default our recipe. The others are the paper's, its two baselines, and "
            "logistic regression on each slide's mean feature."
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="Folds of cross-validation, by patient. By default 5.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="By default 20, and 200 for paper.")] = None,
    seed: Annotated[
        int | None, Option(min=0, help="Decides the folds and the training. By default 0.")
    ] = None,
    label_column: LabelColumn = None,
    classes: Classes = None,
    group_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="No value of this column is in two folds. site also reads TCGA barcodes.",
        ),
    ] = None,
    normal_class: Annotated[str | None, Option(help="The class that holds no tumour.")] = None,
    splits: Annotated[
        Path | None, Option(help="A split file, or a folder of them, in place of --folds.")
    ] = None,
    # Not a path, which would read "" as this folder. An empty one undoes that of --like.
    annotations: Annotated[
        str | None,
        Option(metavar="DIR", help="Regions to learn from: <slide_id>.geojson or .xml files."),
    ] = None,
    region_classes: RegionClasses = None,
    unmarked: Unmarked = None,
    description: Annotated[str | None, Option(help="What the model is for; shown with it.")] = None,
    device: Device = "auto",
    workers: Annotated[
        int | None,
        Option(min=1, help="Folds at once. By default about one per core, up to 5 on a GPU."),
    ] = None,
    encoder: EncoderName = None,
    mpp: Mpp = None,
    patch_size: PatchSize = None,
    input_size: InputSize = None,
) -> None:
    """Train and cross-validate a model. Run the same command again to resume.

    With --annotations, marked patches train the prototypes too. With those and no --labels, they
    alone make a model that maps tissue and gives no verdict.

    For features from another tool, --encoder, --mpp, --patch-size and --input-size say how they
    were made, so that the model can later analyse slides.
    """
    arguments = dict(locals())
    with lasting_imports():
        from tpmil.pipeline.training.train import train

    train(**arguments)
