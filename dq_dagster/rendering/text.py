"""Wording that the terminal, Dagster and messages share."""

import re

STATUS_SYMBOLS = {"pass": "✓", "warn": "!", "fail": "✗", "error": "✗", "learning": "…", "skipped": "-"}


def printable(text: str) -> str:
    """Users' text on one line, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)
