"""What a model's map is called, and what must be said of it. It depends on how it was made."""

from dataclasses import dataclass

from tpmil.model.model import MAP_TITLES, PATTERNS, TAUGHT


@dataclass(frozen=True)
class MapWords:
    """`no_verdict` stands in place of the verdict of a model that gives none, and `method` says how
    such a model was made. `noun` is its word for a prototype, and `reference` for the patches that
    it keeps.
    """

    title: str = "Nearest prototype"
    caption: str = "Each patch is coloured by the class that it most resembles."
    caveat: str = (
        "Each patch counts towards the class that it most resembles. This is not a measure of "
        "tumour content."
    )
    noun: str = "prototype"
    reference: str = "Training patches"
    no_verdict: str = ""
    method: str = ""


_WITHOUT_VERDICT = {
    PATTERNS: MapWords(
        MAP_TITLES[PATTERNS],
        "Patches of one colour look alike. The colours are not a diagnosis.",
        "A pattern can also be an artefact, such as a tissue fold, blur or uneven staining, so "
        "look at its patches.",
        "pattern",
        "Patches sampled from the folder",
        "Tissue patterns are groups of patches that look alike. They have no names and give no "
        "prediction.",
        "k-means clustering of the encoder’s features, without labels",
    ),
    TAUGHT: MapWords(
        caveat="Every patch gets the nearest of these classes, even if it is none of them.",
        no_verdict=(
            "This model was taught from drawn regions, so it maps the tissue but gives no "
            "prediction. Its map has not been tested on other patients."
        ),
        method="Prototypes fitted to marked patches",
    ),
}


def map_words(method: str) -> MapWords:
    return _WITHOUT_VERDICT.get(method, MapWords())
