"""Telling our settings from other tools' keys, however they are spelt."""

import re
from collections.abc import Container, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from dq_dagster.errors import nearest
from dq_dagster.project.config.settings import PREFIXES, ProjectSettings, TableSettings
from dq_dagster.project.config.validation import as_list
from dq_dagster.project.environment import VARIABLES

#: The one key that stands on a column.
PRIVATE = "private"
PRIVATE_COLUMNS = "private_columns"
KEYS = frozenset({PRIVATE, *TableSettings.model_fields, *ProjectSettings.model_fields})
_EXACT_NAMES = frozenset(f"{prefix}{mark}{key}" for prefix in PREFIXES for mark in "_:" for key in KEYS)
#: A data catalogue may use `dq_rules` and the like for labels of its own, nested under its own key.
_ALSO_LABELS = ("dimensions", "rules", "metrics", "owners", "columns")
#: dbt passes what is under these configs on to the warehouse, which may be told that a table is monitored.
_WAREHOUSE_LABELS = ("labels", "databricks_tags", "tblproperties")
#: These are set only as environment variables, since most hold secrets.
_IN_ENVIRONMENT = frozenset(name.removeprefix("DQ_").lower() for name in VARIABLES)

_PREFIXED = re.compile(r"(?:dq_?dagster|dq|re_?data)(?:_(.+))?")
_MEANS_MONITORED = re.compile(r"(is_)?(enabled?|active|monitor(ed|ing)?(_enabled)?)")
_MEANS_PRIVATE = re.compile(
    r"priva|(^|_)(pii|sensitive|secret|confidential|hidden|hide|mask(ed)?|redact(ed)?)($|_)"
)


class Attempt(NamedTuple):
    """Something that was meant as one of our settings."""

    written: str
    key: str
    value: Any

    @property
    def is_about_privacy(self) -> bool:
        return self.key in (PRIVATE, PRIVATE_COLUMNS)

    @property
    def is_off(self) -> bool:
        """Whether it only says that a table is not monitored, which holds of one that does not exist too."""
        return self.key == "monitored" and self.value is False

    @property
    def may_be_a_label(self) -> bool:
        """Teams label columns and tests with keys that are nearly ours, such as `dq_dimension: completeness`."""
        is_exact = _words_of(self.written).endswith(self.key)
        return isinstance(self.value, str) and not is_exact and not self.is_about_privacy


def may_hold_a_setting(text: str) -> bool:
    """A quick test, which spares most columns and files a closer look."""
    text = text.lower()
    return any(part in text for part in ("dq", "priv", "redata", "re_data", "re-data", "re.data"))


def attempts_in(place: Any) -> Iterator[Attempt]:
    """What looks like ours in a map of keys. Keys under `dq:` are written as `dq.key`."""
    for name, value in place.items() if isinstance(place, Mapping) else ():
        key = key_meant_by(str(name))
        if key:
            yield Attempt(str(name), key, value)
        elif key == "" and isinstance(value, bool):
            yield Attempt(str(name), "monitored", value)
        elif key == "":
            yield from _nested_attempts(str(name), value)


def attempts_below(value: Any) -> Iterator[Attempt]:
    """What looks like ours at any depth."""
    yield from attempts_in(value)
    for inner in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from attempts_below(inner)


def buried_settings(place: Any, *, skip: Container[str] = ()) -> Iterator[Attempt]:
    """Settings that stand under some other key of a map, such as a misspelt `meta`.

    That key may be another tool's, so only exact names count, and any that is about privacy.
    """
    for name, value in place.items() if isinstance(place, Mapping) else ():
        if value and isinstance(value, dict | list) and name not in skip and key_meant_by(str(name)) is None:
            for attempt in attempts_below(value):
                is_ours = attempt.written.removeprefix("+") in _EXACT_NAMES and (
                    attempt.key not in _ALSO_LABELS or nearest(str(name), ("meta", "config"))
                )
                if (is_ours and name not in _WAREHOUSE_LABELS) or attempt.is_about_privacy:
                    yield attempt._replace(written=f"{name}.{attempt.written}")


@lru_cache(maxsize=4096)
def key_meant_by(name: str) -> str | None:
    """The setting that a key was meant to be. None for another tool's key, and "" for our prefix alone."""
    words = _words_of(name)
    if prefixed := _PREFIXED.fullmatch(words):
        return _nearest_key(prefixed[1]) if prefixed[1] else ""
    # A slip in the prefix itself counts only where it would leave a column public.
    if words != PRIVATE and "priv" in words:
        match = nearest(words.replace("_", ""), ("dqprivate", "dqprivatecolumns"), 0.85)
        return match and (PRIVATE if match == "dqprivate" else PRIVATE_COLUMNS)
    return None


def _words_of(name: str) -> str:
    """dq:timeFilter and DQ-time-filter both become dq_time_filter."""
    return "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _nearest_key(words: str) -> str | None:
    if words in KEYS or words in _IN_ENVIRONMENT:
        return words
    if words in ("min", "max", "max_change_percent"):
        return "rules"
    if _MEANS_PRIVATE.search(words):
        return PRIVATE_COLUMNS if re.search("col|field", words) else PRIVATE
    return "monitored" if _MEANS_MONITORED.fullmatch(words) else nearest(words, KEYS, 0.75)


def _nested_attempts(path: str, value: Any) -> Iterator[Attempt]:
    if isinstance(value, list):
        for item in value:
            yield from _nested_attempts(path, item)
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            if key := key_meant_by(str(name)) or key_meant_by(f"dq_{name}"):
                yield Attempt(f"{path}.{name}", key, inner)
            yield from (
                found for found in _nested_attempts(f"{path}.{name}", inner) if found.is_about_privacy
            )
    elif value in (PRIVATE, "monitored"):
        yield Attempt(path, value, True)


def where_it_belongs(key: str) -> str:
    """A sentence that says how and where a setting is written."""
    if key == PRIVATE:
        return (
            "Write dq_private: true in a column's meta, or list the column in its table's dq_private_columns."
        )
    if key in _IN_ENVIRONMENT - KEYS:
        return f"Set it as the environment variable DQ_{key.upper()}."
    if key not in TableSettings.model_fields:
        return f"Write it as the var dq:{key}."
    as_default = "" if key in ("monitored", "metrics_groups") else f", or as the var dq:{key}"
    return f"Write it as dq_{key} in a table's meta{as_default}."


def is_list_of_names(value: Any) -> bool:
    return value is None or all(type(item) in (str, int) for item in as_list(value))
