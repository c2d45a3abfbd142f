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
LabelColumn = Annotated[
    str | None,
    Option(
        "--label-column",
        help="The column of the sheet that holds the labels. By default label, class, "
        "diagnosis or subtype.",
    ),
]
Classes = Annotated[
    str | None,
    Option(
        "--classes",
        help="The labels to keep, such as LUAD,LUSC. To merge labels into one class, write "
        "Tumour=LUAD+LUSC,Normal.",
    ),
]
Annotations = Annotated[
    Path | None,
    Option(
        "--annotations",
        metavar="DIR",
        help="A folder of outlines to score the maps against: for each slide, a .geojson file "
        "from QuPath or an .xml file from ASAP, named after the slide.",
    ),
]
RegionClasses = Annotated[
    str | None,
    Option(
        "--region-classes",
        help="Map the class names in the annotation files to the model's, as in "
        "Tumour=metastases+ITC,Ignore=Artefact.",
    ),
]
Unmarked = Annotated[
    Literal["auto", "negative", "skip"] | None,
    Option(
        "--unmarked",
        help="How patches outside every outline count when a map is scored: as other tissue "
        "(negative), or not at all (skip). auto skips them if at least half of the outlined slides "
        "have a region of other tissue.",
    ),
]
Description = Annotated[
    str | None, Option("--description", help="What the model is for. It is shown with the model.")
]
Device = Annotated[
    str, Option("--device", help="cpu, cuda, cuda:N or mps. auto takes a GPU if there is one.")
]
Precision = Annotated[
    Literal["auto", "fp32", "int8"],
    Option(
        "--precision",
        help="The encoder's arithmetic. auto is half precision where the hardware has it, and "
        "int8 is the fastest on a CPU.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
]
SlideMpp = Annotated[
    float | None,
    Option(
        "--slide-mpp",
        min=0.05,
        max=50,
        help="The µm per pixel of slides whose own scale is missing or implausible.",
    ),
]
KeepInk = Annotated[
    bool, Option("--keep-ink", help="Also analyse the patches that look like pen marks.")
]
Weights = Annotated[
    Path | None,
    Option("--weights", exists=True, help="The encoder's weights: a file, or a model's folder."),
]
EncoderName = Annotated[
    str | None,
    Option(
        "--encoder",
        help="The patch encoder: a timm or Hugging Face name, or a short name such as uni, "
        "phikon or virchow2.",
    ),
]
Mpp = Annotated[
    float | None,
    Option("--mpp", min=0.05, max=50, help="The µm per pixel at which patches are cut."),
]
PatchSize = Annotated[
    int | None,
    Option("--patch-size", min=32, max=4096, help="The side of a patch, in pixels at that scale."),
]
InputSize = Annotated[
    int | None,
    Option("--input-size", min=32, max=1024, help="The side in pixels that the encoder takes."),
]
