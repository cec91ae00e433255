"""The macros for engines that cannot be run here: their SQL is read in that dialect, and run on DuckDB."""

import re
from functools import partial
from types import SimpleNamespace

import duckdb
import jinja2
import pytest
import sqlglot

from tests.support import macro_cases

#: The prefixes that dbt tries, and the quote around names.
ADAPTERS = {
    "snowflake": (["snowflake", "default"], '"'),
    "bigquery": (["bigquery", "default"], "`"),
    "redshift": (["redshift", "postgres", "default"], '"'),
}


class Returned(Exception):
    pass


def give_back(value):
    raise Returned(value)


def call(macro, *arguments, **keywords):
    try:
        return macro(*arguments, **keywords)
    except Returned as returned:
        return returned.args[0]


def renderer(prefixes, quote):
    macros, environment = {}, jinja2.Environment(extensions=["jinja2.ext.do"])
    adapter = SimpleNamespace(
        quote=lambda name: f"{quote}{name}{quote}",
        dispatch=lambda name, _: next(filter(None, (macros.get(f"{p}__{name}") for p in prefixes))),
    )
    environment.globals.update(
        re_data=macros, adapter=adapter, modules={"re": re}, ref=str, config=lambda **_: ""
    )
    environment.globals["return"] = give_back
    for file in (macro_cases.PACKAGE / "macros").rglob("*.sql"):
        if file.parent.name != "published":
            module = vars(environment.from_string(file.read_text()).module)
            macros.update({name: partial(call, macro) for name, macro in module.items() if callable(macro)})
    return lambda text: environment.from_string(text).render()


@pytest.mark.parametrize("engine", ADAPTERS)
def test_every_case_comes_out_right(engine):
    render, database = renderer(*ADAPTERS[engine]), duckdb.connect()

    def build(path, text):
        query = sqlglot.parse_one(render(text), read=engine)
        # Redshift replaces every match, as the other two do, but sqlglot takes it for Postgres here.
        for replacing in query.find_all(sqlglot.exp.RegexpReplace):
            replacing.set("single_replace", False)
        sql = query.sql("duckdb")
        database.execute(f"create table {path.removeprefix('models/').removesuffix('.sql')} as {sql}")

    macro_cases.write_project(build)

    assert (
        macro_cases.mistakes(lambda model, names: database.sql(f"select {names} from {model}").fetchall())
        == {}
    )
