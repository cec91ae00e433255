"""Wording that the terminal, Dagster and messages share."""

import re

STATUS_SYMBOLS = {"pass": "✓", "warn": "!", "fail": "✗", "error": "✗", "learning": "…", "skipped": "-"}
#: Each status's colour in a terminal.
STATUS_STYLES = {
    "pass": "green",
    "warn": "yellow",
    "fail": "red",
    "error": "red",
    "learning": "cyan",
    "skipped": "dim",
}
#: The characters of a chart in text, from the lowest bar to the highest.
BARS = "▁▂▃▄▅▆▇█"


def printable(text: str) -> str:
    """Users' text on one line, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)
