"""Where a column's values go in a piece of SQL. When in doubt, they are taken to go there."""

import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dq_dagster.project.artifacts.manifest import Manifest, Node
from dq_dagster.project.jinja.templates import counting_steps, environment

if TYPE_CHECKING:
    from sqlglot import exp


def exposed_by(sql: str, private: Set[str], engine: str) -> str | None:
    """A private column whose values an SQL expression passes on, rather than only counting or testing them."""
    mentioned = sorted(mentioned_in(sql, private))
    tree = _parse(f"select {sql}", engine) if mentioned else None
    if tree is None:
        return next(iter(mentioned), None)
    return next(_exposed(tree, private), None)


def mentioned_in(sql: str, names: Set[str]) -> set[str]:
    return {name for name in names if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", sql)}


def readings_of(node: Node, manifest: Manifest) -> list[str]:
    """A model's SQL. A parsed manifest has only its Jinja, which is read twice: with every branch, and run."""
    if node.get("compiled_code"):
        return [node["compiled_code"]]
    code = node.get("raw_code") or ""
    macros = _own_macros(node, manifest)
    readings = [_without_jinja(code)]
    if macros or "{%" in code:
        # A template can raise whatever Python can, and then the other reading has to do.
        with suppress(Exception):
            readings.append(_run_jinja("".join(macros) + code))
    return readings


def names_reached(sql: str, private: Set[str], engine: str) -> set[str]:
    """The lower-cased names that the columns' values go under, at any depth of the query."""
    tree = _parse(sql, engine)
    names, before = set(private), 0
    while len(names) > before:
        before = len(names)
        if tree is None:
            # Jinja left SQL that does not parse, so take every alias that follows a private name.
            items = [item for item in re.split(r",(?![^()]*\))", sql) if mentioned_in(item, names)]
            found = [name for item in items for name in re.findall(r'(?i)\bas\s+("[^"]+"|`[^`]+`|\w+)', item)]
        else:
            found = [name for name, source in _namings(tree) if any(_exposed(source, names))]
        names.update(name.strip('"`').lower() for name in found if name)
    return names


def _namings(tree: "exp.Expression") -> Iterator[tuple[str, Any]]:
    """Each name that the query gives, with the expression that it is given to."""
    from sqlglot import exp

    for node in tree.walk():
        if isinstance(node, exp.Alias):
            yield node.alias, node
        elif (
            isinstance(node, exp.Func)
            and isinstance(node.parent, exp.Select)
            and node.arg_key == "expressions"
        ):
            # Postgres names such a column after its function, and DuckDB after its text.
            yield from ((name, node) for name in (node.sql().partition("(")[0], node.sql()))
        elif isinstance(node, exp.UDTF):
            yield from ((name, node) for name in node.alias_column_names)
        elif isinstance(node, exp.SetOperation):
            for left, right in zip(node.left.selects, node.right.selects, strict=False):
                yield left.alias_or_name, right
        elif isinstance(node, exp.CTE | exp.Subquery) and isinstance(node.this, exp.Query):
            yield from zip(node.alias_column_names, node.this.selects, strict=False)
        elif isinstance(node, exp.Pivot) and node.args.get("unpivot"):
            into = node.args.get("into")
            values, sources = (
                (into.expressions, node.expressions) if into else (node.expressions, node.fields)
            )
            columns = [column for source in sources for column in source.find_all(exp.Column)]
            yield from (
                (name, column) for name in (*(value.name for value in values), "value") for column in columns
            )


def _exposed(tree: "exp.Expression", private: Set[str]) -> Iterator[str]:
    from sqlglot import exp

    harmless = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Predicate, exp.RegexpLike, exp.Where)
    orderings = (exp.Order, exp.Group)
    for node in tree.walk(prune=lambda node: isinstance(node, (*harmless, *orderings))):
        if isinstance(node, exp.Column) and node.name.lower() in private and node.arg_key != "partition_by":
            yield node.name


def _parse(sql: str, engine: str) -> Any:
    import sqlglot
    from sqlglot import exp

    try:
        tree = sqlglot.parse_one(sql, dialect=engine)
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        return None
    # Where double quotes make a string, the names that `_as_call` wrote were not read as columns.
    for literal in list(tree.find_all(exp.Literal)):
        if isinstance(literal.parent, exp.Anonymous) and literal.parent.name == "dbt_macro":
            literal.replace(exp.column(literal.name, quoted=True))
    return tree


def _as_call(text: str) -> str:
    """A macro that is not run is taken to pass on whichever columns it is given."""
    return "dbt_macro(" + ", ".join(f'"{word}"' for word in re.findall(r"[^\W\d]\w*", text)) + ")"


def _without_jinja(code: str) -> str:
    def as_sql(match: re.Match[str]) -> str:
        if re.match(r"-?\s*config\s*\(", match[1]):
            return " "
        return "dbt_relation" if re.match(r"-?\s*(ref|source)\s*\(", match[1]) else _as_call(match[1])

    return re.sub(r"(?s)\{\{(.*?)\}\}", as_sql, re.sub(r"(?s)\{#.*?#\}|\{%.*?%\}", " ", code))


def _run_jinja(code: str) -> str:
    from jinja2 import ChainableUndefined

    class Anything(ChainableUndefined):
        def __call__(self, *arguments: Any, **keywords: Any) -> str:  # type: ignore[override]
            return _as_call(repr((arguments, keywords)))

    known: Mapping[str, Any] = {
        **dict.fromkeys(("ref", "source"), lambda *_, **__: "dbt_relation"),
        "this": "dbt_relation",
        "config": lambda *_, **__: "",
        "var": lambda name, default="dbt_var": default,
        "return": lambda value: value,
    }
    with counting_steps():
        return environment().overlay(undefined=Anything).from_string(code).render(known)


def _own_macros(node: Node, manifest: Manifest) -> list[str]:
    """The source of the macros of the model's own package that it calls, directly or not."""
    sources: dict[str, str] = {}
    pending = [node]
    while pending:
        for key in pending.pop().get("depends_on", {}).get("macros", ()):
            macro = manifest.raw["macros"].get(key)
            if macro and key not in sources and macro["package_name"] == node["package_name"]:
                sources[key] = macro["macro_sql"]
                pending.append(macro)
    return list(sources.values())
