"""A dbt project with its own warehouse.

dbt takes seconds to start, so `Site.monitor` writes the manifest entry that dbt would.
Tests of what dbt really does use `write` and `dbt` instead.
"""

import json
import re
import subprocess
import sys
from datetime import date, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import duckdb
import yaml

import dq_dagster
from tests.support.warm_start import with_warm_dq

PROGRAMS = Path(sys.executable).parent
#: Four steady weeks.
H = [100, 101, 99, 100, 102, 98, 100] * 4
FIRST_DAY = date(2026, 1, 5)


def day(offset):
    """A date counted from FIRST_DAY, a Monday."""
    return FIRST_DAY + timedelta(days=offset)


def literal(value):
    if value is None:
        return "null"
    return "'" + str(value).replace("'", "''") + "'"


class Site:
    def __init__(self, folder, postgres=None, *, mirror=None):
        """With a `mirror` the project is on that engine, and `sql` still speaks to DuckDB."""
        self.folder = folder
        self.postgres, self.mirror = postgres, mirror
        self.engine = "postgres" if postgres else mirror.engine if mirror else "duckdb"
        self.database = postgres.new_database() if postgres else "shop"
        self.nodes, self.macros = {}, {}
        self.folder.mkdir(exist_ok=True)
        self.sql("create schema if not exists main")
        duck = {"type": "duckdb", "path": str(folder / "shop.duckdb"), "schema": "main"}
        self.target = postgres.target(self.database) if postgres else duck
        if mirror:
            mirror.empty()
            self.target = mirror.target()
        outputs = {"dev": self.target, "prod": {**self.target, "schema": "prod"}}
        self.write("profiles.yml", {"shop": {"target": "dev", "outputs": outputs}})
        self.configure()

    def write(self, path, content):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        # Replaced in one step, because a command that a test left running may be reading it.
        draft = file.with_name(f".{uuid4().hex}")
        draft.write_text(content if isinstance(content, str) else yaml.safe_dump(content), encoding="utf-8")
        draft.replace(file)

    def configure(self, **project_file):
        flags = {"send_anonymous_usage_stats": False}
        self.write("dbt_project.yml", {"name": "shop", "profile": "shop", "flags": flags, **project_file})

    def sql(self, statement):
        if self.postgres:
            return self.postgres.execute(
                self.database, f"set search_path = main; set time zone 'UTC'; {statement}"
            )
        with duckdb.connect(self.folder / "shop.duckdb") as connection:
            return connection.execute(f"set timezone = 'UTC'; {statement}").fetchall()

    def ask(self, query):
        """Run a statement on the project's own engine. It names schemas, and puts names in double quotes."""
        if not self.mirror:
            return self.sql(query)
        self.catch_up()
        return self.mirror.execute(query)

    def catch_up(self):
        if self.mirror:
            self.mirror.catch_up(self.folder / "shop.duckdb")

    def relation(self, name, schema="main"):
        quoted = name.replace('"', '""')
        return (
            self.mirror.relation(schema, name) if self.mirror else f'"{self.database}"."{schema}"."{quoted}"'
        )

    def parts(self, name):
        """The database, where the engine has them, the schema and the table."""
        return [part.strip('"`') for part in self.relation(name).split(".")]

    def old_name(self, name):
        """A table's name in re_data's tables."""
        return ".".join(f'"{part}"' for part in self.parts(name))

    def url(self):
        if self.postgres:
            return self.postgres.url(self.database)
        return self.mirror.url() if self.mirror else f"duckdb:///{self.target['path']}"

    def table(self, name, columns, rows=()):
        self.sql(f"drop table if exists {name}; create table {name} ({columns})")
        self.insert(name, rows)

    def insert(self, name, rows):
        if values := ", ".join(f"({', '.join(map(literal, row))})" for row in rows):
            self.sql(f"insert into {name} values {values}")

    def daily(self, name, counts, first=0):
        """Add rows of (at, id, amount, country), `counts` of them a day, each day's last one at noon."""
        self.sql(f'create table if not exists {name} ("at" timestamp, id int, amount float8, country text)')
        noon = datetime.combine(FIRST_DAY, datetime.min.time()) + timedelta(hours=12)
        days = ", ".join(
            f"({literal(noon + timedelta(first + at))}, {count})" for at, count in enumerate(counts)
        )
        self.sql(f"""
            insert into {name}
            select noon::timestamp - n * interval '1 second', n % 50, 10 + n % 5, 'US'
            from (values {days}) days(noon, size), generate_series(0, {max(counts)}) numbers(n) where n < size""")

    def monitor(self, name, *, node=None, **settings):
        """Declare a monitored model. Settings are given without their prefix."""
        meta = {f"dq_{key}": value for key, value in {"monitored": True, **settings}.items()}
        self.nodes[f"model.shop.{name}"] = {
            "unique_id": f"model.shop.{name}",
            "resource_type": "model",
            "package_name": "shop",
            "name": name,
            "fqn": ["shop", name],
            "relation_name": self.relation(name),
            "config": {"meta": meta},
            **(node or {}),
        }

    def macro(self, source):
        name = re.search(r"macro (\w+)", source)[1]
        key = f"macro.shop.{name}"
        self.macros[key] = {"unique_id": key, "package_name": "shop", "name": name, "macro_sql": source}

    def options(self):
        self.catch_up()
        if not self.nodes:
            return {"project_dir": self.folder}
        metadata = {"project_name": "shop", "adapter_type": self.engine}
        manifest = {"metadata": metadata, "nodes": self.nodes, "sources": {}, "macros": self.macros}
        self.write("manifest.json", json.dumps(manifest, default=lambda moment: moment.isoformat()))
        return {"project_dir": self.folder, "manifest": self.folder / "manifest.json"}

    def run(self, **options):
        return dq_dagster.monitor(**self.options(), **options)

    def run_day(self, offset, days=1, **options):
        """The only table's result."""
        [table] = self.run(start=day(offset), end=day(offset + days), **options).tables
        return table

    def metrics(self, **options):
        return dq_dagster.read_metrics(**self.options(), **options)

    def values(self, offset, dimension=None, **options):
        """{(column, metric): value} as stored for one day."""
        stored = self.metrics(start=day(offset), end=day(offset + 1), **options)
        return {(item.column, item.metric): item.value for item in stored if item.dimension == dimension}

    def command(self, name, *arguments):
        options = [f"--{key.replace('_', '-')}={value}" for key, value in self.options().items()]
        return [str(PROGRAMS / "dq"), name, *options, *map(str, arguments)]

    def dq(self, name, *arguments):
        command = self.command(name, *arguments)
        return subprocess.run(command, env=with_warm_dq(), capture_output=True, text=True, check=False)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=dq", "-c", "user.email=dq@example.com", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout

    def dbt(self, *arguments):
        self.catch_up()
        command = [PROGRAMS / "dbt", *arguments, "--profiles-dir", self.folder]
        finished = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert finished.returncode == 0, finished.stdout + finished.stderr
