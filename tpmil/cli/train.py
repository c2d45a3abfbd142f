"""`tpmil train`: cross-validate a method on a cohort, then train it on all of it."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tpmil.cli.options import Device, EncoderName, InputSize, Mpp, Out, PatchSize
from tpmil.cli.startup import lasting_imports


def train(
    features: Annotated[Path, Option(help="The folder of feature files, one per slide.")],
    labels: Annotated[Path, Option(help="A CSV or Excel sheet of slide_id, case_id and label.")],
    out: Out,
    method: Annotated[
        Literal["tpmil", "paper", "abmil", "clam"],
        Option(help="Our recipe, the paper's, or one of its two baselines."),
    ] = "tpmil",
    folds: Annotated[int, Option(min=2, help="Folds of cross-validation, by patient.")] = 5,
    epochs: Annotated[int | None, Option(min=1, help="By default 20, and 200 for paper.")] = None,
    seed: Annotated[int, Option(min=0, help="Decides the folds and the training.")] = 0,
    label_column: Annotated[str | None, Option(help="The sheet's column of classes.")] = None,
    normal_class: Annotated[str | None, Option(help="The class that holds no tumour.")] = None,
    splits: Annotated[
        Path | None, Option(help="A split file, or a folder of them, in place of --folds.")
    ] = None,
    description: Annotated[str, Option(help="What the model is for; shown with it.")] = "",
    device: Device = "auto",
    workers: Annotated[
        int | None,
        Option(min=1, help="Folds at once. By default about one per core, or 1 on a GPU."),
    ] = None,
    encoder: EncoderName = None,
    mpp: Mpp = None,
    patch_size: PatchSize = None,
    input_size: InputSize = None,
) -> None:
    """Train and cross-validate a model. Run the same command again to resume.

    For features from another tool, --encoder, --mpp, --patch-size and --input-size say how they
    were made, so that the model can later analyse slides.
    """
    arguments = dict(locals())
    with lasting_imports():
        from tpmil.pipeline.train import train

    train(**arguments)
