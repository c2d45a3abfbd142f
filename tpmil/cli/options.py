"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Out = Annotated[Path, Option("--out", help="The folder to write to.", file_okay=False)]
Labels = Annotated[
    list[Path] | None,
    Option(
        "--labels",
        metavar="SHEET",
        help="A CSV or Excel sheet of slide_id, case_id and label. Give it twice for a table of "
        "patients and a table of their slides.",
    ),
]
LabelColumn = Annotated[str | None, Option("--label-column", help="The sheet's column of classes.")]
Classes = Annotated[
    str | None,
    Option("--classes", help="The labels to keep, as A,B. Tumour=LUAD+LUSC,Normal merges two."),
]
Annotations = Annotated[
    Path | None,
    Option(
        "--annotations",
        metavar="DIR",
        help="A folder of <slide_id>.geojson files from QuPath, or .xml files from ASAP.",
    ),
]
RegionClasses = Annotated[
    str | None,
    Option("--region-classes", help="Renames the regions' classes, as Tumour=A+B,Ignore=Fold."),
]
Unmarked = Annotated[
    Literal["auto", "negative", "skip"] | None,
    Option(
        "--unmarked",
        help="When maps are scored, whether unmarked patches are other tissue or are skipped. auto "
        "skips them if most slides have regions of other tissue.",
    ),
]
Device = Annotated[str, Option("--device", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    Literal["auto", "fp32", "int8"],
    Option(
        "--precision",
        help="auto is half precision where the hardware has it. int8 is the fastest on a CPU.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, whose workers do the work."),
]
SlideMpp = Annotated[
    float | None,
    Option("--slide-mpp", min=0.05, max=50, help="µm per pixel of slides that record no scale."),
]
KeepInk = Annotated[bool, Option("--keep-ink", help="Analyse what looks like ink too.")]
Weights = Annotated[
    Path | None,
    Option("--weights", exists=True, help="The encoder's weights: a file, or a model's folder."),
]
EncoderName = Annotated[
    str | None, Option("--encoder", help="A timm or Hugging Face name, or uni, phikon, virchow2…")
]
Mpp = Annotated[float | None, Option("--mpp", min=0.05, max=50, help="µm per pixel of a patch.")]
PatchSize = Annotated[
    int | None, Option("--patch-size", min=32, max=4096, help="A patch's side, in pixels.")
]
InputSize = Annotated[
    int | None,
    Option("--input-size", min=32, max=1024, help="The side that patches are resized to."),
]
