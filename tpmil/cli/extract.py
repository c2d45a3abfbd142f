"""`tpmil extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tpmil.cli import options
from tpmil.memory import lasting_imports


def extract(
    slides: Annotated[list[Path], Argument(help="Slides, or folders of them.")],
    out: options.Out,
    sample: Annotated[
        int | None,
        Option(
            "--sample",
            min=1,
            metavar="N",
            help="Encode only N patches of each slide, spread evenly over the tissue. A later run "
            "without this option adds the rest.",
        ),
    ] = None,
    encoder: options.EncoderName = None,
    weights: options.Weights = None,
    mpp: options.Mpp = None,
    patch_size: options.PatchSize = None,
    input_size: options.InputSize = None,
    slide_mpp: options.SlideMpp = None,
    keep_ink: options.KeepInk = False,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Encode the tissue of each slide into a feature file.

    By default, an ImageNet ResNet-50 encodes patches of 256 px at 0.5 µm/px, resized to 224 px.
    Run the same command again to resume: finished slides are skipped.
    """
    arguments = dict(locals())
    with lasting_imports():
        from tpmil.pipeline.extract import extract

    raise Exit(int((extract(**arguments).status == "failed").any()))
