"""Which features are precise enough for which request."""

_MOST_PRECISE_FIRST = "fp32", "fp16", "bf16", "int8"

ACCEPTED_PRECISIONS = {
    "auto": _MOST_PRECISE_FIRST[:3],
    "fp32": _MOST_PRECISE_FIRST[:1],
    "int8": _MOST_PRECISE_FIRST,
}
"""For each precision that can be asked for, those that are at least as good, the best first."""


def least_precise(*precisions: str) -> str:
    return max(precisions, key=_MOST_PRECISE_FIRST.index)
