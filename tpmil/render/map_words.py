"""What a model's map is called, and what must be said of it. It depends on how it was made."""

from dataclasses import dataclass

from tpmil.model.model import METHOD_TITLES, PATTERNS, TAUGHT


@dataclass(frozen=True)
class MapWords:
    """`no_verdict` stands in place of the verdict of a model that gives none, and `method` says how
    such a model was made. `noun` is its word for a prototype, and `reference` for the patches that
    it keeps.
    """

    title: str = "Nearest prototype"
    caption: str = "Which of the patterns that the model learnt a patch most resembles."
    caveat: str = (
        "Each patch counts towards the pattern that it most resembles. This is not a measure of "
        "tumour content."
    )
    noun: str = "prototype"
    reference: str = "Training patches"
    no_verdict: str = ""
    method: str = ""


_WITHOUT_VERDICT = {
    PATTERNS: MapWords(
        METHOD_TITLES[PATTERNS],
        "Patches of one colour look alike. The colours are not a diagnosis.",
        "A pattern can also be a stain, a fold or a blur, so look at its patches.",
        "pattern",
        "The folder’s sample",
        "Tissue patterns give no verdict. They group the patches that look alike, and do not know "
        "what any of them are.",
        "k-means clustering of the encoder’s features, without labels",
    ),
    TAUGHT: MapWords(
        caption="Which of the classes that the model was taught a patch most resembles.",
        caveat="Every patch gets the nearest of these classes, even if it is none of them.",
        no_verdict=(
            "This model was taught by drawing, so it maps tissue and gives no verdict. Its map has "
            "not been tested on other patients."
        ),
        method="Prototypes fitted to marked patches",
    ),
}


def map_words(method: str) -> MapWords:
    return _WITHOUT_VERDICT.get(method, MapWords())
