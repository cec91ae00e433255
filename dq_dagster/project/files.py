"""The files that users write: read within limits that no real one comes near, and replaced whole."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import yaml

from dq_dagster.errors import ProjectError

MEGABYTE = 2**20
MAX_YAML_MEGABYTES = 10
MAX_YAML_DEPTH = 100
#: With every alias written out: a few lines of aliases can stand for billions of values.
MAX_YAML_VALUES = 1_000_000

_NO_BREAK_SPACE = "\xa0"
_HINTS = {
    _NO_BREAK_SPACE: "Replace its no-break spaces, as text from a web page has, with plain ones.",
    "\t": "Replace its tabs with spaces.",
    "```": "Remove the code fence.",
}


def read_bytes(path: Path, most_megabytes: int) -> bytes:
    try:
        if path.stat().st_size > most_megabytes * MEGABYTE:
            raise ProjectError(f"{path} is larger than {most_megabytes:,} MB, the most that is read.")
        return path.read_bytes()
    except OSError as error:
        raise ProjectError(f"Could not read {path}: {error.strerror}.") from None


def replace_file(path: Path, text: str) -> None:
    """Write a file whole. If the disk is full or the process is killed, the old file stays as it was."""
    content, real = text.encode(errors="replace"), path.resolve()
    draft = real.parent / f".{uuid4().hex}"
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must stay what it is.
            path.write_bytes(content)
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise ProjectError(f"Could not write {path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """A YAML file that is to be edited, with its line ends and byte-order mark as they are."""
    try:
        return read_bytes(path, MAX_YAML_MEGABYTES).decode()
    except UnicodeDecodeError:
        raise _not_utf8(str(path)) from None


def read_yaml(path: Path, *, unique_keys: bool = False) -> dict[str, Any]:
    """Read a YAML file that holds a map.

    Without `unique_keys` the last of a repeated key wins, as it does in dbt.
    """
    content = parse_yaml(read_bytes(path, MAX_YAML_MEGABYTES), str(path), unique_keys=unique_keys)
    if not isinstance(content, dict):
        raise ProjectError(f"{path} must hold keys and values, but is empty or holds something else.")
    return content


def parse_yaml(text: bytes | str, name: str = "The text", *, unique_keys: bool = False) -> Any:
    # PyYAML's errors quote the text, which in a profile may be a password.
    try:
        _refuse_excess(text, name)
        return yaml.load(text, _UniqueKeysLoader if unique_keys else _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(
            r"could not .* tag .*", "a value that starts with ! needs quotes", str(error.problem)
        )
        raise ProjectError(f"{name}, line {line} is not valid YAML: {problem}.{_hint(text, line)}") from None
    except yaml.YAMLError:
        raise _not_utf8(name) from None
    except (ValueError, KeyError):
        raise ProjectError(f"{name} holds a date or a number that cannot be. Mend it, or quote it.") from None


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        for key, _ in node.value:
            # YAML takes it for part of the name, so what was indented with it would be passed over.
            if str(key.value).startswith(_NO_BREAK_SPACE):
                raise yaml.MarkedYAMLError(problem="it is wrongly indented", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


class _UniqueKeysLoader(_Loader):
    def construct_document(self, node: yaml.Node) -> Any:
        # Before any `<<` is merged, since a key may well repeat a merged one.
        pending = [node]
        while pending:
            if isinstance(current := pending.pop(), yaml.SequenceNode):
                pending += current.value
            elif isinstance(current, yaml.MappingNode):
                seen = set()
                for key, value in current.value:
                    if (name := str(key.value)) in seen:
                        raise yaml.MarkedYAMLError(
                            problem=f"'{name}' is repeated", problem_mark=key.start_mark
                        )
                    seen.add(name)
                    pending.append(value)
        return super().construct_document(node)


def _hint(text: bytes | str, line: int) -> str:
    """A hint at a mistake that is hard to see. The parser may report it only on the next line."""
    lines = (text if isinstance(text, bytes) else text.encode(errors="replace")).splitlines()
    near = b"\n".join(lines[max(line - 2, 0) : line])
    return next((f" {hint}" for mark, hint in _HINTS.items() if mark.encode() in near), "")


def _not_utf8(name: str) -> ProjectError:
    return ProjectError(f"{name} is not UTF-8 text. Save it as UTF-8.")


def _refuse_excess(text: bytes | str, name: str) -> None:
    values = 0
    #: The anchor of each collection that is open, and how many values came before it.
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            # Until it is closed, an alias of it has no end.
            sizes[event.anchor] = MAX_YAML_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_YAML_DEPTH:
            raise ProjectError(f"{name} is nested more than {MAX_YAML_DEPTH} levels deep. Flatten it.")
        if values > MAX_YAML_VALUES:
            raise ProjectError(
                f"{name} holds more than {MAX_YAML_VALUES:,} values once its aliases are written out. "
                "Use fewer aliases of aliases."
            )
