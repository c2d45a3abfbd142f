"""`tpmil train`: cross-validate a method on a cohort, then train it on all of it."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tpmil.cli import options
from tpmil.memory import lasting_imports


def train(
    out: options.Out,
    features: Annotated[
        Path | None, Option(help="The folder of feature files, one per slide.")
    ] = None,
    labels: options.Labels = None,
    like: Annotated[
        Path | None,
        Option(
            help="Repeat this run, with its slides, labels, folds and settings. Any other option "
            "replaces the run's own."
        ),
    ] = None,
    method: Annotated[
        Literal["tpmil", "paper", "abmil", "clam", "mean"] | None,
        Option(
            metavar="NAME",
            help="tpmil, the default, is TPMIL with modified training, and paper is TPMIL as "
            "published. abmil and clam are the paper's baselines, and mean is logistic regression "
            "on each slide's mean feature.",
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="Folds of cross-validation, by patient. By default 5.")
    ] = None,
    epochs: Annotated[
        int | None,
        Option(min=1, help="The most epochs for a fold. By default 20, and 200 for paper."),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="Decides the folds and the training. By default 0.")
    ] = None,
    label_column: options.LabelColumn = None,
    classes: options.Classes = None,
    group_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Keep slides that share a value of this column in one fold. Give site to hold out "
            "whole hospitals, as the sheet or the TCGA barcodes name them.",
        ),
    ] = None,
    normal_class: Annotated[
        str | None, Option(help="The class whose slides hold no tumour, if any.")
    ] = None,
    splits: Annotated[
        Path | None,
        Option(help="A file of fixed splits, or a folder of them, in place of --folds."),
    ] = None,
    # Not a path, which would read "" as this folder. An empty one undoes that of --like.
    annotations: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="A folder of regions to learn from: a .geojson file from QuPath or an .xml file "
            "from ASAP, named after its slide.",
        ),
    ] = None,
    region_classes: options.RegionClasses = None,
    unmarked: options.Unmarked = None,
    description: options.Description = None,
    device: options.Device = "auto",
    workers: Annotated[
        int | None,
        Option(
            min=1,
            help="How many folds train at once. By default about one per CPU core, and up to 5 "
            "on a GPU.",
        ),
    ] = None,
    encoder: options.EncoderName = None,
    mpp: options.Mpp = None,
    patch_size: options.PatchSize = None,
    input_size: options.InputSize = None,
) -> None:
    """Train and cross-validate a model. Run the same command again to resume.

    With --annotations, the prototypes also learn from the marked patches. With --annotations and
    no --labels, the result is a model that maps tissue and gives no prediction.

    For features from another tool, --encoder, --mpp, --patch-size and --input-size say how they
    were made, so that the model can later analyse slides.
    """
    arguments = dict(locals())
    with lasting_imports():
        from tpmil.pipeline.training.train import train

    train(**arguments)
