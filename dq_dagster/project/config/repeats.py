"""Settings that are lost because their key is written twice. YAML keeps only the last."""

from collections.abc import Iterator

import yaml

from dq_dagster.project.config.spelling import Attempt, key_meant_by

#: The names of the entries around a lost setting, outermost first; the setting; and what is wrong.
Repeat = tuple[tuple[str, ...], Attempt, str]


def repeated_settings(text: str) -> Iterator[Repeat]:
    """The settings that a later key of the same name replaces. `parse_yaml` must have accepted the text."""
    return _repeats_in(yaml.compose(text, yaml.CSafeLoader), ())


def _repeats_in(node: yaml.Node | None, names: tuple[str, ...]) -> Iterator[Repeat]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    last = {str(key.value): key for key, _ in pairs}
    names += tuple(str(value.value) for key, value in pairs if key.value == "name")
    for key, value in pairs:
        if (later := last[str(key.value)]) is not key and key.value != "<<":
            problem = f"'{key.value}' is written again on line {later.start_mark.line + 1}"
            for lost in _settings_in(key, value):
                yield names, lost, f"{lost.written} has no effect, as {problem}. Join the two."
    for child in _children_of(node):
        yield from _repeats_in(child, names)


def _settings_in(key: yaml.Node, value: yaml.Node) -> Iterator[Attempt]:
    """Our settings among a key and all the keys under it."""
    if meant := key_meant_by(str(key.value)):
        yield Attempt(str(key.value), meant, None)
        return
    for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
        for inner in node.value if isinstance(node, yaml.MappingNode) else ():
            yield from _settings_in(*inner)


def _children_of(node: yaml.Node | None) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [value for _, value in node.value]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []
