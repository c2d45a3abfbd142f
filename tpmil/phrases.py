"""Counting and naming things in a message."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith(("tch", "s")) else "s"
    return f"{number:,} {noun}{ending}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many follow."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def amount(size: int) -> str:
    """A number of bytes."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
