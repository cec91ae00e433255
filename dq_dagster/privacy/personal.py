"""Telling what looks like a person's name, an address, a number to call or a secret."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise

#: A column is personal if this share of its rows looks so.
_PERSONAL_SHARE = 0.3
#: Or if this share is of unknown capitalised words, in twos or threes, as the names of people are.
_NAME_SHAPED_SHARE = 0.8

#: As a column's last word, and before that, as in billing_name.
_NAME, _OF_A_NAME = ("name", "names", "nm"), ("legal", "billing", "shipping")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_CAPITALISED = r"[A-ZÀ-ÞĀ-ЯΑ-Ω](?:[^\W\d_]|['’-])*\.?"  # noqa: RUF001
_PARTICLE = "van|von|de[nrl]?|d[aiu]|l[ae]|bin|al"
_NAME_SHAPE = re.compile(rf"{_CAPITALISED},?(?: (?:(?:{_PARTICLE}) )*{_CAPITALISED}){{0,2}}")
_STREET = (
    "st|street|rd|road|ave?|avenue|ln|lane|dr|drive|blvd|boulevard|way|court|pl|place|square|terrace|close|crescent"
    "|gardens|grove|hill|row|mews|walk|alley|circle|trail|loop|plaza|parkway|pkwy|highway|hwy"
)
_PERSONAL_VALUE = re.compile(
    "|".join(
        (
            # An email address, a handle, or a password in a URL.
            r"\S@\w|^@\w",
            # A number to call, or that of a card or an account. A date is none.
            r"^(?!\d{4}[./-]\d\d?[./-]\d\d?\b|\d\d[./-]\d\d[./-]\d{4}|-?\d*\.\d+$)\D{0,6}(?:\d[\s().+/-]{0,3}){7}",
            r"(?:\d[\s().-]{0,2}){10}",
            # A British insurance number, or a point on the map.
            r"^[A-Z]{2}\d{6}[A-D]$|\d\.\d{4,},? ?-?\d+\.\d{4}",
            # A network address.
            r"\b\d{1,3}(?:\.\d{1,3}){3}\b|(?:[0-9a-fA-F]{1,4}::?){3}[0-9a-fA-F]{1,4}",
            # A postal address, or a British postcode.
            rf"(?i:\b\d+[a-z]?,? (?:\S+ ){{1,4}}(?:{_STREET})\b|\bp\.? ?o\.? box\b|\b(?:apt|suite)\.? \d|^flat \d+,)",
            r"(?i:(?:stra(?:ss|ß)e|str\.|weg|gasse|straat|laan|gatan|platz|allee) \d)",
            r"(?i:\b(?:rue|calle|rua|via|ul\.) .*\d|^\d+,? (?:rue|calle|rua|via|avenue|avenida) )",
            r"^\d{3,},? [A-Z][a-z]+ [A-Z][a-z]+|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b",
            # A text with a UUID in it.
            r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}",
            # A password mixes letters, digits and signs. A key may be of letters alone, whose case keeps changing.
            r"^(?=\S*[a-z])(?=\S*\d)(?=\S*[!#$&*^])[^\s/=]{8,}$|(?:[A-Z]{1,3}[a-z]{1,2}){6}",
            # A title and a name.
            r"^(?:Mr|Mrs|Ms|Miss|Dr|Prof)\.? [A-Z]",
        )
    )
)
_SECRET = re.compile(
    "|".join(
        (
            # A well-known prefix, or a long run in which letters and digits alternate.
            r"\b(?:[spr]k[_-](?:live|test|proj)|sk[_-]\w{6}|tok_\w{6}|whsec_)",
            r"\b(?:glpat-|gh[pousr]_|github_pat_|xox[a-z]-|AKIA|AIza|eyJ)",
            r"-----BEGIN|^\$2[aby]\$|(?i:\bbearer \S|(?:password|secret|token|api_?key)\s*[=:])",
            r"(?i:[?&](?:key|sig|signature|auth|code)=)",
            r"(?=[A-Za-z0-9+/]{16})(?:[A-Za-z+/]*\d+[A-Za-z+/]){2}",
        )
    )
)
_IDENTIFIER = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{7,9}")
#: What a column of people holds where there is no person.
_NOBODY = frozenset(
    {"", "-", "n/a", "none", "null", "unknown", "unassigned", "nobody", "system", "anonymous"}
)
#: Longer values are free text, which may hold anything.
LONGEST_CATEGORY = 100


class _Look(Enum):
    PERSONAL = "personal in any column"
    IDENTIFIER = "a UUID or a long number"
    ONE_NAME = "a well-known given name or surname alone"
    NAME_SHAPED = "two or three capitalised words that are not known"
    SURNAME_SHAPED = "one such word"


@lru_cache(maxsize=8192)
def is_personal_name(column: str) -> bool:
    """Whether a column's name says that it is personal: `email` and `driver_name` do, `email_status` does not."""
    words = _split_subject(column)
    if not _read_words("personal").isdisjoint({*words, *map("".join, pairwise(words))}):
        return True
    return len(words) > 1 and words[-1] in _NAME and words[-2] in {*_read_words("people"), *_OF_A_NAME}


@lru_cache(maxsize=8192)
def names_personal_numbers(column: str) -> bool:
    """Whether a column's name says that each number in it is personal: `phone_no` does, `phone_calls` does not."""
    words = _split_subject(column)
    stem = words[:-1] if words and words[-1] in ("number", "num", "no", "nr") else words
    endings = {"".join(some[-length:]) for some in (words, stem) for length in (1, 2)}
    return not _read_words("numbers").isdisjoint(endings)


@lru_cache(maxsize=8192)
def may_name_people(column: str) -> bool:
    """Whether a column's name leaves it in doubt. `client` may hold people, or ios and web."""
    words = _split_subject(column)
    endings = {*words[-1:], "".join(words[-2:])}
    return "by" in endings or "".join(words) in _NAME or not _read_words("people").isdisjoint(endings)


def find_personal_values(column: str, rows_by_value: Mapping[str, int]) -> set[str]:
    """The values that look personal. If many of a column's do, so do all the others."""
    looks = {value: _look_of(value) for value in filter(_look_of, rows_by_value)}
    if not looks:
        return set()
    # Charlotte and Santa Rosa are people only where the column's name does not say what else they are.
    may_be_people = not _names_a_thing(column)
    certain = {_Look.PERSONAL} if _identifies_a_thing(column) else {_Look.PERSONAL, _Look.IDENTIFIER}
    likely = {*certain, _Look.ONE_NAME} if may_be_people else certain
    possible = {*likely, _Look.NAME_SHAPED} if may_be_people else likely
    if may_be_people and column.lower().endswith("name"):
        possible.add(_Look.SURNAME_SHAPED)

    filled = sum(rows for value, rows in rows_by_value.items() if value.lower() not in _NOBODY)

    def share(kinds: set[_Look]) -> float:
        rows = sum(rows_by_value[value] for value, look in looks.items() if look in kinds)
        return rows / max(filled, 1)

    if share(likely) > _PERSONAL_SHARE or share(possible) > _NAME_SHAPED_SHARE:
        return set(rows_by_value)
    return {value for value, look in looks.items() if look in certain}


def holds_a_secret(text: str) -> bool:
    """Whether some part of a text looks like a key or a token."""
    return bool(_SECRET.search(text))


@lru_cache(maxsize=65536)
def _look_of(value: str) -> _Look | None:
    if _IDENTIFIER.fullmatch(value):
        return _Look.IDENTIFIER
    if len(value) > LONGEST_CATEGORY or _PERSONAL_VALUE.search(value) or holds_a_secret(value):
        return _Look.PERSONAL
    if _has_known_name(value):
        return _Look.PERSONAL if len(_split(value)) > 1 else _Look.ONE_NAME
    if not _NAME_SHAPE.fullmatch(value.strip()) or _has_ordinary_word(value):
        return None
    return _Look.NAME_SHAPED if " " in value.strip() else _Look.SURNAME_SHAPED


def _identifies_a_thing(column: str) -> bool:
    """Whether a column is named like store_id. Any other identifier may stand for a person, or open a session."""
    *before, last = _split(column) or [""]
    return last in ("id", "uuid", "guid") and bool(before) and before[-1] not in _read_words("people")


def _has_known_name(value: str) -> bool:
    """Whether the value has a given name or a surname in its usual place, as "Ann Oort" and "Smith, Z" have."""
    surname, comma, rest = value.rpartition(",")
    words = _split(f"{rest} {surname}" if comma else value)
    has_name = bool(words) and (words[0] in _read_words("given") or words[-1] in _read_words("family"))
    return has_name and not _has_ordinary_word(value)


def _has_ordinary_word(value: str) -> bool:
    return any(word in _read_words("ordinary") or word in _read_words("things") for word in _split(value))


@lru_cache(maxsize=8192)
def _names_a_thing(column: str) -> bool:
    words = [word for word in _split(column) if word not in ("name", "desc", "description")]
    return bool(words) and (words[-1] in _read_words("things") or words[-1] in _read_words("attributes"))


def _split_subject(column: str) -> list[str]:
    """The words of a column's name. There are none if it only describes its subject, as `has_email` does."""
    words = _split(column)
    return [] if not words or words[0] in ("is", "has") or words[-1] in _read_words("attributes") else words


def _split(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


@cache
def _read_words(section: str) -> frozenset[str]:
    text = files(__package__).joinpath("words.txt").read_text(encoding="utf-8")
    lines = text.partition(f"[{section}]\n")[2].partition("\n[")[0].splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())
