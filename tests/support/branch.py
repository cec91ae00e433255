"""A base in the schema `prod` and a branch in `main`, with the manifest entries that dbt would write for them.

Tests import it before pytest loads its fixtures, hence PYTEST_DONT_REWRITE.
"""

import json
import re
from dataclasses import dataclass

import pytest

import dq_dagster
from tests.support.postgres import Server
from tests.support.site import Site, literal


@dataclass(frozen=True)
class _OneDatabase(Server):
    """Emptying a database is far quicker than making one for each of many small tests."""

    name: str

    def new_database(self):
        self.execute(self.name, "drop schema if exists main, prod cascade")
        return self.name


@pytest.fixture(scope="session")
def postgres_for_branches(postgres):
    return _OneDatabase(postgres.port, postgres.new_database())


@pytest.fixture
def branch(request, tmp_path, engine_name):
    """A branch on each engine."""
    if engine_name == "postgres":
        return Branch(Site(tmp_path / "shop", request.getfixturevalue("postgres_for_branches")))
    return Branch(request.getfixturevalue("site"))


@pytest.fixture
def duck_branch(duck):
    return Branch(duck)


def model_node(name, relation, sql="select 1", *, config=None, **fields):
    refs = dict.fromkeys(re.findall(r"ref\('(\w+)'\)", sql))
    return {
        "unique_id": f"model.shop.{name}",
        "resource_type": "model",
        "package_name": "shop",
        "name": name,
        "fqn": ["shop", name],
        "relation_name": relation,
        "raw_code": sql,
        "config": {"materialized": "table" if relation else "ephemeral", **(config or {})},
        "depends_on": {"nodes": [f"model.shop.{ref}" for ref in refs], "macros": []},
        **fields,
    }


def generic_test(name, model, **arguments):
    key = f"test.shop.{name}_{model}_{'_'.join(map(str, arguments.values()))}"
    metadata = {"name": name, "kwargs": arguments}
    return {
        "unique_id": key,
        "resource_type": "test",
        "attached_node": f"model.shop.{model}",
        "test_metadata": metadata,
    }


class Branch:
    def __init__(self, site, base_site=None):
        """With `base_site` the base is in that other warehouse, which the target `base` reaches."""
        self.site, self.base_site = site, base_site or site
        self.base_schema = "main" if base_site else "prod"
        self.base, self.current, self.exposures = {}, {}, {}
        #: By id, what run_results.json says in place of a success. None leaves a model out of it.
        self.statuses = {}
        self.base_site.sql("create schema if not exists prod")
        if base_site:
            outputs = {"dev": site.target, "base": base_site.target}
            site.write("profiles.yml", {"shop": {"target": "dev", "outputs": outputs}})

    def declare(self, name, base_sql="select 1", sql="select 2", *, node=None, ephemeral=False, **settings):
        """A model whose SQL changed. None for a side's SQL leaves the model out of that side."""
        meta = {f"dq_{key}": value for key, value in settings.items()}
        sides = (
            (self.base, base_sql, self.base_site, self.base_schema),
            (self.current, sql, self.site, "main"),
        )
        for nodes, code, site, schema in sides:
            if code is not None:
                relation = None if ephemeral else site.relation(name, schema)
                fields = {**(node or {}), "config": {"meta": meta, **(node or {}).get("config", {})}}
                nodes[f"model.shop.{name}"] = model_node(name, relation, code, **fields)

    def tables(self, columns, base, current, *, now=None, name="t", **settings):
        """Declare a model and fill its two tables. `now` gives the branch other columns."""
        before = _filling(f"{self.base_schema}.{name}", columns, base)
        after = _filling(f"main.{name}", now or columns, current)
        self._execute(before, after)
        self.declare(name, **settings)

    def build(self, name, base_sql, sql=None, **settings):
        """Declare a model and build it from its SQL. Without `sql` the branch leaves it alone."""
        self.declare(name, base_sql, sql or base_sql, **settings)
        self._execute(_building(self.base_schema, name, base_sql), _building("main", name, sql or base_sql))

    def options(self):
        for folder, nodes, site in (
            ("target-base", self.base, self.base_site),
            ("target", self.current, self.site),
        ):
            site.catch_up()
            metadata = {"project_name": "shop", "adapter_type": site.engine}
            manifest = {
                "metadata": metadata,
                "nodes": nodes,
                "macros": self.site.macros,
                "exposures": self.exposures,
            }
            self.site.write(f"{folder}/manifest.json", json.dumps(manifest))
        self.site.write("target/run_results.json", json.dumps(self._run_results()))
        base = {} if self.base_site is self.site else {"base_target": "base"}
        return {"project_dir": self.site.folder, **base}

    def diff(self, **options):
        return dq_dagster.diff(**{**self.options(), **options})

    def compare(self, *tables, options=None, **settings):
        """The result for one model made of these tables."""
        self.tables(*tables, **settings)
        model = self.diff(**(options or {}))["t"]
        assert model.verdict != "error", model.reason
        return model

    def checklist(self, *checks):
        self.site.write(
            "dq_checklist.yml",
            {"checks": [{"name": f"check {at}", **check} for at, check in enumerate(checks)]},
        )

    def dq(self, *arguments):
        base = ["--base-target", "base"] if "base_target" in self.options() else []
        return self.site.dq("diff", *base, *arguments)

    def _run_results(self):
        statuses = dict.fromkeys(self.current, "success") | self.statuses
        results = [{"unique_id": key, "status": status} for key, status in statuses.items() if status]
        return {"args": {"which": "build", "defer": False, "full_refresh": True}, "results": results}

    def _execute(self, in_base, in_branch):
        if self.base_site is self.site:
            self.site.sql(f"{in_base}; {in_branch}")
        else:
            self.base_site.sql(in_base)
            self.site.sql(in_branch)


def _filling(table, columns, rows):
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    insert = f"; insert into {table} values {values}" if values else ""
    return f"drop table if exists {table}; create table {table} ({columns}){insert}"


def _building(schema, name, sql):
    query = re.sub(r"\{\{ ref\('(\w+)'\) \}\}", rf"{schema}.\1", sql)
    return f"drop table if exists {schema}.{name}; create table {schema}.{name} as {query}"


def counts(model):
    """(added, removed, changed, unchanged)"""
    return model.values.added, model.values.removed, model.values.changed, model.values.unchanged


def schema(model):
    return [(change.kind, change.column, change.base_column) for change in model.schema]


def mismatches(model):
    return {name: match.mismatched for name, match in model.values.mismatched_columns.items()}
