"""`--classes`: which of a sheet's labels to keep, and which to merge."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tpmil.errors import BadOption
from tpmil.names import name_key, without_decimals
from tpmil.phrases import listed

MOST_CLASSES = 60  # A column with more values is not one of classes.

ClassChoice = str | Sequence[str] | Mapping[str, Sequence[str]]
"""As "Tumour=LUAD+LUSC,Normal", as a list of those parts, or as each class with its labels."""


def label_key(label: str) -> str:
    """The same for 1 and 1.0, and for LUAD and luad."""
    return name_key(without_decimals(label.strip())).rstrip(".") or label


def classes_text(choice: ClassChoice) -> str:
    """The choice as the command line has it."""
    if isinstance(choice, Mapping):
        merged = {k: v if isinstance(v, str) else "+".join(map(str, v)) for k, v in choice.items()}
        choice = [name if name == labels else f"{name}={labels}" for name, labels in merged.items()]
    return choice if isinstance(choice, str) else ",".join(map(str, choice))


def resolve_classes(choice: ClassChoice, labels: Iterable[str]) -> dict[str, list[str]]:
    """Each class with its labels, spelt as in `labels`.

    Labels such as "HER2+" and "Carcinoma, NOS" hold the signs that separate them, so the text is
    cut only where that leaves labels which the sheet has.
    """
    known = {label_key(label): label for label in sorted(labels)}

    def is_known(text: str) -> bool:
        return label_key(text) in known

    def parse(part: str) -> tuple[str, list[str]]:
        name, equals, merged = part.partition("=")
        if is_known(part) or not equals or "," in name:
            return known.get(label_key(part), part), _cut(part, "+", is_known)
        return name, _cut(merged, "+", is_known)

    parts = _cut(classes_text(choice), ",", lambda part: all(map(is_known, parse(part)[1])))
    classes: dict[str, list[str]] = {}
    for name, given in map(parse, filter(str.strip, parts)):
        if unknown := [f"“{label.strip()}”" for label in given if not is_known(label)]:
            raise BadOption(
                f"There is no label {listed(unknown)} to make a class of. The labels are "
                f"{listed(known.values(), 12)}."
            )
        if not name.strip() or name_key(name) in map(name_key, classes):
            raise BadOption(
                "Each class needs a name of its own.", "Write --classes as in Tumour=A+B,C."
            )
        classes[name.strip()] = list(dict.fromkeys(known[label_key(label)] for label in given))
    used = [label for members in classes.values() for label in members]
    if twice := sorted({label for label in used if used.count(label) > 1}):
        raise BadOption(f"A label can be in only one class, and {listed(twice)} is in more.")
    return classes


def _cut(text: str, sign: str, is_whole: Callable[[str], bool]) -> list[str]:
    """Split at the sign, but keep the longest run of pieces together that makes a whole."""
    pieces, parts = text.split(sign), []
    while pieces:
        longest = range(len(pieces), 0, -1)
        count = next((n for n in longest if is_whole(sign.join(pieces[:n]))), 1)
        parts.append(sign.join(pieces[:count]))
        del pieces[:count]
    return parts
