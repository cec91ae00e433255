"""Putting users' text into markdown, so that it stays text."""

import base64
import re

from dq_dagster.rendering.text import printable


def escape(text: str) -> str:
    """Text that is safe in a paragraph, a list item or a table cell."""
    # An underscore inside a word is not emphasis, and names are easier to read without a backslash there.
    special = r"[\\`*\[\]<>|~$#&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]"
    return re.sub(special, r"\\\g<0>", printable(text))


def fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def image(png: bytes, description: str) -> str:
    return f"![{escape(description)}](data:image/png;base64,{base64.b64encode(png).decode()})"
