"""Short digests of text and JSON. Histories and checklists store them, so the way they are made must not change."""

import hashlib
import json
from typing import Any


def digest_text(text: str, length: int = 16) -> str:
    """The first hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def digest_json(value: Any) -> str:
    """The digest of a value's JSON."""
    return digest_text(json.dumps(value))
