"""`tpmil extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from tpmil.cli import options
from tpmil.cli.console import say
from tpmil.errors import TPMILError


def extract(
    slides: Annotated[list[Path], Argument(help="Slides, or folders of them.")],
    out: options.Out,
    encoder: options.EncoderName = None,
    weights: options.Weights = None,
    mpp: options.Mpp = None,
    patch_size: options.PatchSize = None,
    input_size: options.InputSize = None,
    slide_mpp: options.SlideMpp = None,
    precision: options.Precision = options.Precisions.auto,
    device: options.Device = "auto",
) -> None:
    """Encode the tissue of each slide into a feature file.

    By default: ImageNet ResNet-50, on 256 px patches at 0.5 µm/px, resized to 224 px.
    """
    from tpmil.cli.batch import each_input, recipe_from
    from tpmil.features import extraction
    from tpmil.features.devices import describe
    from tpmil.features.encoder import Encoder
    from tpmil.features.files import check_replaceable, write_bag
    from tpmil.slides.finding import find_slides
    from tpmil.slides.slide import open_slide
    from tpmil.workspace.progress import Progress, Watch
    from tpmil.workspace.results import Summary

    paths = find_slides(slides)
    if not paths:
        raise TPMILError(f"There are no slides in {', '.join(map(str, slides))}.")
    recipe = recipe_from(encoder, mpp, patch_size, input_size)
    out.mkdir(parents=True, exist_ok=True)  # To fail now, and not after the first slide.
    network = Encoder(recipe, device=device, precision=precision, weights=weights)
    say(f"Encoding with {recipe.encoder} on {describe(network.device)} in {network.precision}.")

    def work(path: Path, watch: Watch) -> Summary:
        with open_slide(path, fallback_mpp=slide_mpp) as slide:
            target = out / f"{slide.id}.h5"
            check_replaceable(target, network.recipe)
            bag = extraction.extract(slide, network, lambda *n: watch(Progress(slide.id, *n)))
        write_bag(bag, target)
        count = f"{len(bag):,} patches" + (f", and {bag.lost:,} lost to damage" if bag.lost else "")
        return Summary("partial" if bag.lost else "ok", message=f"{count}. {slide.scale_note}")

    summaries = each_input(paths, work)
    raise Exit(int(any(summary.status == "failed" for _, summary in summaries)))
