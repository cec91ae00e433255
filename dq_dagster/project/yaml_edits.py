"""Changing a YAML file as text, so that its comments and layout stay as their author wrote them."""

import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from dq_dagster.errors import ProjectError
from dq_dagster.project.files import parse_yaml

#: The keys that name an entry of a list. A new key goes on the line after them.
_NAMING_KEYS = ("name", "v")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


@dataclass(frozen=True)
class _Span:
    """Where a YAML node is in the text. A map's parts are its keys and values in turn."""

    start: int
    end: int
    scalar: str | None = None
    parts: tuple["_Span", ...] = ()
    is_block: bool = False


class _Replacement(NamedTuple):
    start: int
    end: int
    text: str = ""


def rewrite(text: str, wanted: Any, *, only_insert: bool = False) -> str | None:
    """Change as little of the text as makes it say `wanted`.

    Gives None if that cannot be done safely, as where the changed value is shared through an anchor.
    """
    try:
        replacements = sorted(_Editor(text).replacements(read_unshared(text), wanted))
        if only_insert and any(start != end for start, end, _ in replacements):
            return None
        newline, pieces, done = "\r\n" if "\r\n" in text else "\n", [], 0
        for start, end, inserted in replacements:
            pieces += [text[done:start], inserted.replace("\n", newline)]
            done = end
        edited = "".join(pieces) + text[done:]
        return edited if read_unshared(edited) == wanted else None
    except (LookupError, ValueError, ProjectError, yaml.YAMLError):
        return None


def read_unshared(text: str) -> Any:
    """Parse the text with each alias copied, so that a change to one place is a change to that place alone."""

    def copy(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: copy(item) for key, item in value.items()}
        return [copy(item) for item in value] if isinstance(value, list) else value

    return copy(parse_yaml(text))


def as_yaml(value: Any, *, flow: bool = False) -> str:
    width: Any = math.inf
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=width, default_flow_style=flow
    )


class _Editor:
    """Walks the old and the new content side by side, and gives a replacement for each difference."""

    def __init__(self, text: str) -> None:
        self._text = text

    def replacements(self, old: Any, new: Any) -> Iterator[_Replacement]:
        if old is None:
            yield _Replacement(len(self._text), len(self._text), as_yaml(new))
            return
        # Only the parser in Python gives places in the text. Unlike dbt's, it takes no tab for a space.
        events = iter(yaml.parse(self._text.replace("\t", " ")))
        first = next(event for event in events if isinstance(event, yaml.NodeEvent))
        yield from self._change(None, self._span(first, events), old, new)

    def _change(self, key: _Span | None, span: _Span, old: Any, new: Any) -> Iterator[_Replacement]:
        """The replacements that turn one value into another. `key` is the value's key, if it is in a block map."""
        if old is new or old == new:
            return
        if isinstance(old, dict) and isinstance(new, dict) and (span.is_block or old.keys() <= new.keys()):
            yield from self._change_map(key, span, old, new)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for part, before, after in zip(span.parts, old, new, strict=True):
                yield from self._change(None, part, before, after)
        elif isinstance(old, list) and span.is_block:
            yield from self._resize_list(span, old, new or [])
        elif key and new and isinstance(new, dict | list):
            after_colon = self._text.index(":", key.end) + 1
            yield _Replacement(after_colon, max(span.end, after_colon))
            yield self._lines_after(span.end, self._column(key.start) + 2, new)
        else:
            yield _Replacement(span.start, span.end, " " * (span.start == span.end) + _one_line([new]))

    def _change_map(
        self, key: _Span | None, span: _Span, old: dict[Any, Any], new: dict[Any, Any]
    ) -> Iterator[_Replacement]:
        members = {pair[0].scalar: pair for pair in zip(span.parts[::2], span.parts[1::2], strict=True)}
        for name, value in old.items():
            if name not in new:
                yield self._removal(members[name][0].start, members[name][1].end)
            elif value is not new[name] and value != new[name]:
                own_key, own = members[name]
                yield from self._change(own_key if span.is_block else None, own, value, new[name])
        added = {name: value for name, value in new.items() if name not in old}
        if added and span.is_block:
            follows = key or next((members[name][1] for name in _NAMING_KEYS if name in members), span)
            yield self._lines_after(follows.end, self._column(span.parts[0].start), added)
        elif added:
            inside = self._text.index("{", span.start, span.end) + 1
            yield _Replacement(inside, inside, _one_line(added) + ", " * bool(old))

    def _resize_list(self, span: _Span, old: list[Any], new: list[Any]) -> Iterator[_Replacement]:
        dashes = [self._text.rindex("-", 0, part.start) for part in span.parts]
        if len(new) > len(old):
            yield self._lines_after(span.end, self._column(dashes[0]), new[len(old) :])
            return
        first = next((at for at, item in enumerate(new) if item != old[at]), len(new))
        for at in range(first, first + len(old) - len(new)):
            yield self._removal(dashes[at], span.parts[at].end)

    def _lines_after(self, position: int, column: int, value: Any) -> _Replacement:
        end = self._line_end(position)
        return _Replacement(end, end, "\n" + textwrap.indent(as_yaml(value), " " * column).rstrip("\n"))

    def _removal(self, start: int, end: int) -> _Replacement:
        """Remove some text, with its whole lines unless something else comes before it on the first."""
        line_start = start - self._column(start)
        if before := self._text[line_start:start].rstrip():
            return _Replacement(line_start + len(before), end)
        return _Replacement(line_start, self._text.find("\n", end) + 1 or len(self._text))

    def _column(self, position: int) -> int:
        return len(self._text[self._text.rfind("\n", 0, position) + 1 : position].lstrip("\ufeff"))

    def _line_end(self, position: int) -> int:
        rest = _REST_OF_LINE.match(self._text, position)
        return rest.end() if rest else position

    def _span(self, event: Any, rest: Iterator[Any]) -> _Span:
        start, end = event.start_mark.index, event.end_mark.index
        if not isinstance(event, yaml.CollectionStartEvent):
            # The parser ends a block of text after its last line breaks.
            return _Span(start, start + len(self._text[start:end].rstrip()), getattr(event, "value", None))
        parts = []
        while not isinstance(inner := next(rest), yaml.CollectionEndEvent):
            parts.append(self._span(inner, rest))
        closing: Any = inner
        end = closing.end_mark.index if event.flow_style else parts[-1].end
        return _Span(start, end, parts=tuple(parts), is_block=not event.flow_style)


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent lists, as dbt's own examples do."""
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Text of several lines is a block where it can be, and otherwise has its line breaks escaped."""
        style = "|" if not data.endswith("\n") else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _one_line(collection: Any) -> str:
    """A map's or a list's content, without the brackets."""
    return as_yaml(collection, flow=True).rstrip()[1:-1]
