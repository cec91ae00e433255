"""Changing one entry of a checklist file, and leaving every other line as its author wrote it."""

import math
import shutil
import textwrap
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from dq_dagster.errors import ProjectError
from dq_dagster.project.files import parse_yaml, read_text

Entry = dict[str, Any]
#: Takes the entries that the file holds at the moment. It gives a place among them, or one past them, and what is
#: to be there: None for nothing.
Edit = Callable[[list[Entry]], tuple[int, Entry | None]]


@dataclass(frozen=True)
class _Span:
    """Where a YAML node is in the text. A map's parts are its keys and values in turn."""

    start: int
    end: int
    value: str | None = None
    parts: tuple["_Span", ...] = ()
    is_block: bool = False

    def pair(self, key: str) -> tuple["_Span", "_Span"] | None:
        pairs = zip(self.parts[::2], self.parts[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].value == key), None)


def edit_checklist(file: Path, edit: Edit) -> None:
    """The file is replaced in one step. If it is saved meanwhile, the edit is made again on what was saved."""
    file = file.resolve()
    draft = file.with_name(f".{file.name}.{uuid.uuid4().hex}")
    try:
        while True:
            text = _content(file)
            edited = _edited(text.replace("\r\n", "\n"), edit, str(file))
            draft.write_bytes(edited.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())
            if text:
                shutil.copymode(file, draft)
            if _content(file) == text:
                draft.replace(file)
                return
    except OSError as error:
        raise ProjectError(f"Could not save {file}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError):
        raise ProjectError(
            f"{file} was left as it is: it is not a valid checklist, or this change would alter other entries "
            "through a YAML anchor. Edit it by hand."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def _content(file: Path) -> str:
    return read_text(file) if file.exists() else ""


def _edited(text: str, edit: Edit, file_name: str) -> str:
    text += "\n" if text and not text.endswith("\n") else ""
    content = parse_yaml(text, file_name, unique_keys=True) or {}
    if not isinstance(content, dict) or not isinstance(entries := content.get("checks") or [], list):
        raise ValueError
    at, entry = edit(entries)
    wanted = [*entries[:at], *([entry] if entry else []), *entries[at + 1 :]]
    if "checks" not in content:
        text += "checks:\n"
    key, checks = _checks(text)
    if not checks.is_block:
        listed = textwrap.indent(_dumped(wanted), "  ")
        end = max(checks.end, text.index(":", key.end) + 1)
        text = _after_line(text[: key.end] + ":" + text[end:], key.end, listed)
    elif at == len(entries):
        margin = " " * _column(text, _dash(text, checks.parts[0]))
        text = _after_line(text, checks.end, textwrap.indent(_dumped([entry]), margin))
    elif entry is None:
        text = _without(text, _dash(text, checks.parts[at]), checks.parts[at].end)
    elif not (span := checks.parts[at]).is_block:
        text = text[: span.start] + _one_line(entry) + text[span.end :]
    else:
        for name in dict.fromkeys([*entries[at], *entry]):
            if entry.get(name) != entries[at].get(name):
                text = _with_value(text, _checks(text)[1].parts[at], name, entry.get(name))
    if yaml.safe_load(text) not in ({**content, "checks": wanted}, {**content, "checks": wanted or None}):
        raise ValueError
    return text


def _with_value(text: str, entry: _Span, name: str, value: Any) -> str:
    written = _one_line({name: value})[1:-1]
    if pair := entry.pair(name):
        start, end = pair[0].start, pair[1].end
        return _without(text, start, end) if value is None else text[:start] + written + text[end:]
    _, after = entry.pair("name") or entry.parts[:2]
    return _after_line(text, after.end, " " * _column(text, entry.parts[0].start) + written)


def _checks(text: str) -> tuple[_Span, _Span]:
    events = iter(yaml.parse(text))
    first = next(event for event in events if isinstance(event, yaml.NodeEvent))
    root = _span(text, first, events)
    if not root.is_block or not (pair := root.pair("checks")):
        raise ValueError
    return pair


def _span(text: str, event: Any, rest: Iterator[Any]) -> _Span:
    start, end = event.start_mark.index, event.end_mark.index
    if not isinstance(event, yaml.CollectionStartEvent):
        # A block of text ends after its last line breaks.
        return _Span(start, start + len(text[start:end].rstrip()), getattr(event, "value", None))
    parts = []
    while not isinstance(inner := next(rest), yaml.CollectionEndEvent):
        parts.append(_span(text, inner, rest))
    last: Any = inner
    end = last.end_mark.index if event.flow_style else parts[-1].end
    return _Span(start, end, parts=tuple(parts), is_block=not event.flow_style)


def _dash(text: str, entry: _Span) -> int:
    return text.rindex("-", 0, entry.start)


def _column(text: str, at: int) -> int:
    return at - text.rfind("\n", 0, at) - 1


def _after_line(text: str, at: int, lines: str) -> str:
    end = text.index("\n", at) + 1
    return f"{text[:end]}{lines.rstrip(chr(10))}\n{text[end:]}"


def _without(text: str, start: int, end: int) -> str:
    """With its lines, unless something comes before it on the first."""
    line_start = start - _column(text, start)
    if text[line_start:start].strip():
        return text[:start].rstrip(" ") + text[end:]
    return text[:line_start] + text[text.index("\n", end) + 1 :]


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Text of several lines is a block where it can be, and otherwise has them escaped."""
        style = "|" if not data.endswith("\n") else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _dumped(value: Any, *, flow: bool = False) -> str:
    width: Any = math.inf
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=width, default_flow_style=flow
    )


def _one_line(value: Entry) -> str:
    return _dumped(value, flow=True).rstrip()
