"""How counts, numbers and findings are written. It imports nothing of ours, so every layer can use it."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """ "a", "a and b", or "a, b, c and 4 more"."""
    shown = list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def percent(share: float) -> str:
    """A share of 1, never rounded to none or to all."""
    if 0 < share < 0.0001:
        return "<0.01%"
    if 0.9999 < share < 1:
        return ">99.99%"
    digits = 1 if 0.01 <= share <= 0.99 else 2
    return f"{share * 100:.{digits}f}".rstrip("0").rstrip(".") + "%"
