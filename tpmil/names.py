"""The names of slides, patients and classes: how they are matched, and what they tell."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from unicodedata import normalize

_DISEASE = r"(tumou?r|cancer|carcinoma|malignan|neoplas|metasta|dysplas)"
_NO_TUMOUR = re.compile(
    r"(?<![a-z])(normal(?![ _-]?like)|benign|healthy"  # "Normal-like" is a breast cancer.
    rf"|no[nt]?[ _-]?{_DISEASE}|{_DISEASE}[a-z]*[ _-]free)"
    r"|^(node[ _-])?neg(ative)?($|[ _-]for)",
    re.I,
)


def name_key(name: str) -> str:
    """The same for names that differ only in capitals, spacing or how accents are encoded."""
    return " ".join(normalize("NFKC", name).casefold().split())


def match_names(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Spell each name like the known one that it means. An unknown or ambiguous name stays."""
    names, known = list(names), set(known)
    candidates = defaultdict(list)
    for name in known.difference(names):
        candidates[loose_key(name)].append(name)
    keys = {name: loose_key(name) for name in set(names) - known}
    rivals = Counter(keys.values())
    meant = {n: candidates[k][0] for n, k in keys.items() if len(candidates[k]) == rivals[k] == 1}
    return [meant.get(name, name) for name in names]


def natural_order(name: str) -> list[str | int]:
    """A key that sorts S2 before S10."""
    parts = re.split(r"([0-9]+)", name_key(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def names_no_tumour(label: str) -> bool:
    """Whether a class is called something like "Normal lung", "No metastasis" or "Negative"."""
    return bool(_NO_TUMOUR.search(label))


def usual_normal_class(classes: Iterable[str]) -> str:
    """The one to offer, or "". A bare "Negative" is as often a receptor's status."""
    named = [c for c in classes if names_no_tumour(c) and name_key(c) not in ("neg", "negative")]
    return min(named, key=lambda name: "benign" in name_key(name), default="")


def barcode_patient(slide_id: str) -> str | None:
    """The patient that a TCGA barcode names in its first twelve characters."""
    match = re.match(r"TCGA-\w\w-\w{4}(?![A-Z0-9])", slide_id.upper())
    return match[0] if match else None


def barcode_site(slide_id: str) -> str | None:
    """The tissue source site, which is a TCGA barcode's second field."""
    patient = barcode_patient(slide_id)
    return patient and patient.split("-")[1]


def without_decimals(name: str) -> str:
    """1 for 1.0, which is how pandas writes a whole number in a column that has gaps."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", name)


def loose_key(name: str) -> str:
    """Like `name_key`, but 007, 7 and 7.0 are one: spreadsheets and pandas rewrite numbers."""
    name = without_decimals(name)
    return (name.lstrip("0") or "0") if name.isdecimal() else name_key(name)
