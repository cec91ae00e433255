"""What the names of a table and of its columns suggest. The data then confirms it, or does not."""

import re
from enum import IntEnum

from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.warehouse.types import Columns


class TimeRole(IntEnum):
    """What a time column says of its row. The higher the role, the better the column dates the row."""

    #: A birthday, a deadline, or a summary of other rows, such as `first_ordered_at`.
    ATTRIBUTE = 0
    #: It changes with the row, and would take the row from one window to another.
    UPDATE = 1
    #: It is filled in later, as `shipped_at` is in `orders`.
    LATER_EVENT = 2
    #: It is another table's, as `customer_created_at` is in `charges`, or was read from a device's own clock.
    BORROWED = 3
    LOAD = 4
    PLAIN = 5
    CREATION = 6
    #: It is named after the table, as `ordered_at` is in `orders`.
    OWN_EVENT = 7


#: The first line with a pattern that matches a word of a column's name gives the column's role.
_ROLE_WORDS = (
    (TimeRole.UPDATE, r"updated?|modified|modstamp|systemmodstamp|changed|edited|synced"),
    (TimeRole.ATTRIBUTE, r"first|last|latest|earliest|recent|min|max|next|previous|prior|until|to"),
    (TimeRole.ATTRIBUTE, r"birth\w*|born|dob|expir\w*|due|deadline|planned|estimated|expected|promised"),
    (TimeRole.LOAD, r"loaded|ingested|inserted|extracted|emitted|imported|etl|batch\w*"),
    (TimeRole.BORROWED, r"dvce|device|local"),
    (TimeRole.CREATION, r"created?|creation|event|occurred|happened|signup|signed|registered|joined"),
    (TimeRole.LATER_EVENT, r"end(ed)?|closed|finished|completed|resolved|approved|settled|available|arrival"),
    (TimeRole.LATER_EVENT, r"shipped|deliver\w+|returned|refunded|reversed|cancell?ed|deleted|voided|failed"),
)
_TIME_WORDS = frozenset(("at", "date", "datetime", "time", "timestamp", "ts"))
#: Things that last and change, so that a table of them holds their present state.
_ENTITIES = re.compile(
    r"(customer|client|user|member|account|organi[sz]ation|contact|employee|agent|driver|patient|student|host"
    r"|supplier|vendor|seller|merchant|partner|store|shop|location|warehouse|site|office|region|team|department"
    r"|product|sku|plan|coupon|campaign|listing|device|vehicle|card)s?|people|persons?|branch(es)?"
    r"|(compan|countr|cit|categor|currenc|suppl|propert)(y|ies)"
)
#: Words at the end of a table's name that do not say what a row is.
_FILLERS = re.compile(
    r"overview|summary|details?|enhanced|enriched|joined|final|master|profiles?|info|data|v"
)


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, whether it is written as created_at or as CreatedAt."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def holds_entities(node: Node) -> bool:
    """Whether a row of the table is a thing that lasts, such as a customer, rather than something that happened."""
    words = [word for word in words_of(node["name"]) if not _FILLERS.fullmatch(word)]
    if {"fct", "fact", "daily", "weekly", "monthly", "by", "per"} & {*words}:
        return False
    return "dim" in words or bool(words and _ENTITIES.fullmatch(words[-1]))


def role_of(name: str, node: Node, columns: Columns) -> TimeRole:
    """The role of the time column `name` in the table `node`, which has these columns."""
    words, table_words = words_of(name), words_of(node["name"])
    role, marker = next(
        ((role, word) for role, pattern in _ROLE_WORDS for word in words if re.fullmatch(pattern, word)),
        (TimeRole.PLAIN, None),
    )
    if role <= TimeRole.UPDATE or role in (TimeRole.BORROWED, TimeRole.LOAD):
        return role
    if role is TimeRole.LATER_EVENT:
        return TimeRole.OWN_EVENT if _shares_stem(str(marker), table_words) else role
    subjects = [word for word in words if word != marker and word not in _TIME_WORDS]
    others = [word for word in subjects if not _shares_stem(word, table_words)]
    if any(columns.find(f"{word}_id") for word in others):
        return TimeRole.BORROWED
    return TimeRole.OWN_EVENT if len(others) < len(subjects) else role


def is_named_like_a_time(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(name)[-1:])


def _shares_stem(word: str, others: list[str]) -> bool:
    """As `ordered` does with `orders`, and `shipped` with `shipments`."""
    sizes = ((other, max(4, min(len(word), len(other)) - 4)) for other in others)
    return any(word[:size] == other[:size] for other, size in sizes)
