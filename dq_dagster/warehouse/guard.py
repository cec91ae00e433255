"""Keeping SQL to what it may do: a statement to one query that reads, and a user's query to the tables it names.

The proof that a statement is a query reads tokens and builds no tree, so it holds for syntax that sqlglot cannot parse.
sqlglot is slow to import, so it is imported only when a statement needs that proof.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from dq_dagster.errors import WarehouseError
from dq_dagster.warehouse.connection import Warehouse

if TYPE_CHECKING:
    from sqlglot import Token, TokenType

NOT_A_QUERY = "Only a single query that reads may be run."
#: Stands for whatever `ref` or `source` names. The project declared that, so it may be a file.
DECLARED = "dq_declared"
_DUCKDB_ROW_MAKERS = {DECLARED, "generate_series", "json_each", "json_tree", "range", "repeat", "unnest"}
#: Functions that raise an error on purpose, or write to a log.
_DUCKDB_REFUSED = {"error", "write_log"}
_POSTGRES_HARMLESS = (
    r"(gen_)?random\w*|uuid\w+|clock_timestamp|timeofday|pg_sleep|pg_\w+_size|system|bernoulli"
)
#: Names that give any table's values, private or not.
_POSTGRES_REVEALING = r"pg_stat(s|istic)(_ext\w*)?|\w+_to_xml\w*"


def without_last_semicolons(sql: str, engine: str) -> tuple[str, list["TokenType"]]:
    """The SQL without the semicolons at its end, and the types of its tokens."""
    tokens = _tokenize(sql, engine)
    while tokens and tokens[-1].token_type.name == "SEMICOLON":
        sql = sql[: tokens.pop().start]
    return sql, [token.token_type for token in tokens]


def only_query(sql: str, engine: str) -> str:
    """The SQL without its last semicolons. Anything but one query is refused."""
    sql, types = without_last_semicolons(sql, engine)
    names = [type_.name for type_ in types]
    # A semicolon or Snowflake's ->> starts another statement, and SELECT INTO makes a table.
    never = {"SEMICOLON", "INTO"} if engine == "postgres" else {"SEMICOLON", "INTO", "DARROW"}
    if not never.isdisjoint(names) or not _is_query(names):
        raise WarehouseError(NOT_A_QUERY)
    return sql


def _tokenize(sql: str, engine: str) -> list["Token"]:
    import sqlglot

    try:
        return sqlglot.tokenize(sql, dialect=engine)
    except sqlglot.errors.TokenError:
        raise WarehouseError("The SQL has a quote or a comment that is never closed.") from None


def _is_query(types: Sequence[str]) -> bool:
    first = next((at for at, type_ in enumerate(types) if type_ != "L_PAREN"), None)
    if first is None or types[first] != "WITH":
        return first is not None and types[first] in ("SELECT", "VALUES")
    # WITH can lead to an INSERT or a MERGE as well, so what follows its last definition decides.
    depth = 0
    for at, (type_, following) in enumerate(pairwise(types[first:]), start=first + 1):
        depth += (type_ == "L_PAREN") - (type_ == "R_PAREN")
        if depth == 0 and type_ == "R_PAREN" and following not in ("COMMA", "ALIAS"):
            return _is_query(types[at:])
    return False


def confine_duckdb(warehouse: Warehouse, sql: str) -> None:
    """Refuse a query that could reach a file, by inspecting DuckDB's parse of it.

    DuckDB's own switch for file access holds for the whole database, and would break views over files.
    """
    string = warehouse.dialect.string
    [(tree,)] = warehouse.query(f"select json_serialize_sql({string(sql)})").rows
    nodes: list[dict[str, Any]] = []

    def note(node: dict[str, Any]) -> dict[str, Any]:
        nodes.append(node)
        return node

    if (root := json.loads(tree, object_hook=note))["error"]:
        is_syntax = root["error_type"] == "parser"
        raise WarehouseError(root["error_message"] if is_syntax else "Give a single query that reads.")
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION":
            _refuse({node["function"]["function_name"].lower()} - _DUCKDB_ROW_MAKERS)
        elif node.get("type") == "FUNCTION":
            _refuse({node["function_name"].lower()} & _DUCKDB_REFUSED)
        elif node.get("type") == "BASE_TABLE":
            parts = [node[part] for part in ("catalog_name", "schema_name", "table_name") if node.get(part)]
            # A name that no table has is tried as a file's, if it has an extension.
            if "." in ".".join(parts) and not _is_in_catalog(warehouse, parts):
                raise WarehouseError(
                    f"There is no table {'.'.join(parts)}. Name tables with ref() or source(); "
                    "a file can be read only as a dbt source."
                )


def _is_in_catalog(warehouse: Warehouse, parts: list[str]) -> bool:
    names = "database_name || '.' || schema_name, schema_name, database_name, ''"
    place, table = (warehouse.dialect.string(text.lower()) for text in (".".join(parts[:-1]), parts[-1]))
    listed = warehouse.query(f"""
        select 1 from (select unnest([{names}]) as place, table_name from duckdb_columns())
        where lower(place) = {place} and lower(table_name) = {table} limit 1""")
    return bool(listed.rows)


def confine_postgres(warehouse: Warehouse, sql: str) -> None:
    """Refuse a query that calls a function which could reach outside it.

    Postgres marks as volatile each of its own functions, and its extensions', that reaches outside the query.
    """
    tokens = _tokenize(sql, "postgres")
    words = [token.text.lower() if token.token_type.name != "STRING" else "''" for token in tokens]
    _refuse(word for word in words if re.fullmatch(_POSTGRES_REVEALING, word))
    _refuse(re.findall(r'(?i)\bu&"[^"]*"', sql))
    # A function of one argument can also be written as if it were a field of it.
    called = {
        word
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
        if (after == "(" or before == ".") and not re.fullmatch(_POSTGRES_HARMLESS, word)
    }
    volatile = warehouse.query(f"""
        select proname from pg_proc join pg_language on pg_language.oid = prolang
        where provolatile = 'v' and (lanname in ('c', 'internal') or pronamespace = 'pg_catalog'::regnamespace)
            and proname in ({", ".join(map(warehouse.dialect.string, sorted(called))) or "null"})""")
    _refuse(name for (name,) in volatile.rows)


def _refuse(names: Iterable[str]) -> None:
    if name := min(names, default=None):
        raise WarehouseError(
            f"A query may not use {name}, which reaches beyond the tables that it names. "
            "Put it in a dbt model or source, and read that."
        )
