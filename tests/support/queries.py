"""What a warehouse is sent, and what a Postgres server is doing."""

import time

import pytest

from dq_dagster.warehouse.connection import Warehouse
from tests.support.site import Site

#: A condition that takes an hour on Postgres.
ENDLESS = "(select pg_sleep(3600)) is not null"
_MANY = ", ".join(f"unnest(sequence(1, 10000)) {name}({name})" for name in "abc")
SLOW = {
    "postgres": ENDLESS,
    "redshift": ENDLESS,
    # Their stand-ins hold a query that has this word until it is cancelled.
    **dict.fromkeys(("snowflake", "bigquery"), "'endless' is not null"),
    "duckdb": "(select sum(hash(n)) from range(1000000000000) numbers(n)) > 0",
    "spark": "(select max(hash(id)) from range(1000000000000)) > 0",
    "trino": f"(select max(sin(a + b + c)) from {_MANY}) > 0",
}


@pytest.fixture
def sent(monkeypatch):
    """The text of each statement, as the driver gets it."""
    statements, send = [], Warehouse._send

    def noting(self, sql, work, cursor=None):
        return send(
            self, sql, lambda opened, tagged: statements.append(tagged) or work(opened, tagged), cursor
        )

    monkeypatch.setattr(Warehouse, "_send", noting)
    return statements


@pytest.fixture
def served(postgres, tmp_path):
    """A project on Postgres, whose server shows what it is running."""
    return Site(tmp_path / "shop", postgres)


def sleeping(site):
    """Our queries that the server is in the middle of."""
    return [
        query
        for (query,) in site.sql("""
            select query from pg_stat_activity
            where application_name = 'dq' and datname = current_database() and wait_event = 'PgSleep'""")
    ]


def plan_of(site, statement):
    """The lines of Postgres's plan for a statement as it was sent, which is after a SET."""
    return [line for (line,) in site.sql(f"explain (costs off) {statement.rpartition('; ')[2]}")]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
