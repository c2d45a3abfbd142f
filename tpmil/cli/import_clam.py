"""`tpmil import-clam`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpmil.cli.options import Description, EncoderName, InputSize, Mpp, PatchSize
from tpmil.errors import TPMILError
from tpmil.memory import lasting_imports


def import_clam(
    checkpoint: Annotated[Path, Argument(exists=True, dir_okay=False, help="CLAM's .pt file.")],
    classes: Annotated[str, Option(help="The classes in CLAM's order, such as LUAD,LUSC.")],
    out: Annotated[Path, Option(dir_okay=False, help="The .safetensors file to write.")],
    description: Description = "",
    encoder: EncoderName = None,
    mpp: Mpp = None,
    patch_size: PatchSize = None,
    input_size: InputSize = None,
) -> None:
    """Convert a single-branch CLAM checkpoint into a TPMIL model.

    Its features are taken to be CLAM's default: ResNet-50 on 256 px patches at 0.5 µm/px, resized
    to 224 px. Older releases of CLAM did not resize, and need --input-size 256.
    """
    with lasting_imports():
        from tpmil.features.catalogue import given_recipe
        from tpmil.features.recipe import DEFAULT_RECIPE
        from tpmil.model import clam
        from tpmil.model.checkpoint import write_checkpoint

    if out.exists():
        raise TPMILError(f"{out} already exists. Choose another name, or delete it first.")
    names = tuple(name.strip() for name in classes.split(","))
    recipe = given_recipe(encoder, mpp, patch_size, input_size).filled_from(DEFAULT_RECIPE)
    model = clam.import_clam(checkpoint, names, recipe, description or "")
    write_checkpoint(model, out)
    if model.recipe.encoder:
        print(f"Wrote {out}, for features of {recipe.encoder} at {recipe.input_size} px.")
    else:
        print(
            f"Wrote {out}, for feature files only: its features are not ResNet-50's. To analyse "
            "slides, import it with --encoder."
        )
