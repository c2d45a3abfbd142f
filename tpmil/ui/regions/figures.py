"""What a region's card says."""

from collections.abc import Sequence
from typing import Any

from tpmil.analysis.regions import RegionFigures, region_figures
from tpmil.analysis.scoring import Analysis
from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.colours import model_colours
from tpmil.render.wording import percent, probability, region_area, title

_MOST_ROWS = 6
_IGNORED = "Patches that lie mostly inside this region are left out of the result and of training."


def card(
    task: SlideTask, region: Annotation, regions: Sequence[Annotation], mpp: float | None
) -> list[dict[str, Any]]:
    """Sections, each of which may have a `heading`, `rows` and a `note`."""
    rows, analysis = [_row("Area", region_area(region, mpp))], task.analysis()
    if region.name == IGNORE or analysis is None:
        return [{"rows": rows, "note": _IGNORED * (region.name == IGNORE)}]
    figures = region_figures(region, regions, analysis, task.model, mpp)
    if not figures.analysed:
        return [{"rows": rows, "note": f"None of it was analysed. {_remedy(region, regions)}"}]
    rows.append(_row("Share analysed", percent(round(figures.analysed, 4))))
    if analysis.gives_verdict:
        rows.append(_row("Share of attention", percent(round(figures.attention, 9))))
    colours = model_colours(task.model)
    shares = sorted(figures.composition.items(), key=lambda pair: -pair[1])[:_MOST_ROWS]
    resembles = [_row(title(name), percent(round(s, 9)), colours[name]) for name, s in shares if s]
    sections: list[dict[str, Any]] = [
        {"rows": rows},
        {"heading": "What it resembles" * bool(shares), "rows": resembles},
    ]
    return [*sections, _without(figures, analysis, colours)] if analysis.prediction else sections


def _remedy(region: Annotation, regions: Sequence[Annotation]) -> str:
    if any(each.name == IGNORE and each.shape.intersects(region.shape) for each in regions):
        return "It overlaps an Ignore region."
    if region.name == INCLUDE:
        return "Draw it wide enough to cover over half of a patch."
    return "To have it analysed, give it the class Include."


def _without(figures: RegionFigures, analysis: Analysis, colours: dict[str, str]) -> dict[str, Any]:
    heading, after = "Without this region", figures.without
    if after is None:
        return {"heading": heading, "note": "No tissue would be left."}
    now = dict(zip(analysis.classes, analysis.probabilities.tolist(), strict=True))
    names = sorted(now, key=lambda name: -max(now[name], after[name]))[:_MOST_ROWS]
    rows = [_row(n, f"{probability(now[n])} → {probability(after[n])}", colours[n]) for n in names]
    return {"heading": heading, "rows": rows}


def _row(name: str, text: str, colour: str = "") -> dict[str, str]:
    return {"name": name, "text": text, "colour": colour}
