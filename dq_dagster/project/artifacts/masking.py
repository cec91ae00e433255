"""Masking the words of a project's code, so that the history can keep the code without the secrets in it.

No rule can tell a salt or a token from other text, wherever Jinja and SQL may put it. So each word is replaced by
its digest. A reader gets back only the words that it knows already, and the others stay as placeholders.
"""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from dq_dagster.model.digests import digest_text
from dq_dagster.project.artifacts.code_parts import Parts, to_part

#: A whole text or quoted text without spaces, which would be easier to guess in pieces; or a word that is not short.
_WORD = re.compile(r"""(?<![^'"])\w[^\s'"{}]*(?![^'"])|\w{4,}""")
#: The fields of a table or a macro that hold what its author wrote. The others hold names.
_WRITTEN = ("raw_code", "macro_sql", "config")
_SHORTEST_MASKED_NUMBER = 1000


def mask_part(part: str, text: str) -> str:
    """The text of a part of the code, with a placeholder for each word. `part` is its id."""
    return _replace_words(part, text, _mask_word)


class Unmasker:
    """Puts back the words that are in today's code, and those that it is taught."""

    def __init__(self, today: Parts) -> None:
        self._today = today
        self._words: dict[str, str] = {}
        self._masked_today = {part: _replace_words(part, text, self._learn) for part, text in today.items()}

    def teach(self, words: Iterable[str]) -> None:
        """Each word is also learnt in the other cases in which SQL may have it."""
        for word in words:
            for spelling in (word, word.lower(), word.upper(), word.capitalize()):
                self._learn(spelling)

    def knows_all_of(self, part: str, masked: str) -> bool:
        return masked == self._masked_today.get(part) or masked == _replace_words(
            part, masked, lambda word: word if word in self._words else "0"
        )

    def unmask_part(self, part: str, masked: str) -> str:
        if masked == self._masked_today.get(part):
            return self._today[part]
        return _replace_words(part, masked, lambda word: self._words.get(word, word))

    def _learn(self, word: str) -> str:
        self._words[_mask_word(word)] = word
        return _mask_word(word)


@lru_cache(maxsize=65536)
def _mask_word(word: str) -> str:
    """A number's placeholder is a number, so that SQL and Jinja can still be read."""
    digest = digest_text(word, 10)
    return f"1{int(digest, 16)}" if word[:1].isdigit() else f"x{digest}"


def _replace_words(part: str, text: str, replace: Callable[[str], str]) -> str:
    def replace_in(value: Any) -> Any:
        match value:
            case str():
                return _WORD.sub(lambda word: replace(word[0]), value)
            case int() if abs(value) >= _SHORTEST_MASKED_NUMBER:
                return int(replace_in(f"{value:+}"))
            case list():
                return list(map(replace_in, value))
            case dict():
                return {replace_in(key): replace_in(item) for key, item in value.items()}
        return value

    fields = json.loads(text)
    if part.startswith("var."):
        return to_part(replace_in(fields))
    return to_part({name: replace_in(item) if name in _WRITTEN else item for name, item in fields.items()})
