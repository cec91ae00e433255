"""What only Redshift has: a driver that cannot cancel, and a limit on text."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dq_dagster import WarehouseError
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.engines import connect, credentials_from_url, open_writer
from dq_dagster.warehouse.execution import Cancelled
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Contents, Schema
from tests.support.queries import ENDLESS, eventually

SLEEPING = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"


@pytest.mark.parametrize("by_url", [False, True])
def test_cancelling_ends_the_query_from_another_session(site, by_url):
    credentials = (
        credentials_from_url(site.url()) if by_url else RunContext.of(project_dir=site.folder).credentials
    )
    with closing(connect(credentials)) as warehouse, ThreadPoolExecutor() as threads:
        running = threads.submit(warehouse.query, f"select {ENDLESS}")
        eventually(lambda: site.ask(SLEEPING))
        warehouse.cancel()
        with pytest.raises(Cancelled):
            running.result()

        eventually(lambda: not site.ask(SLEEPING))


def test_published_text_is_kept_up_to_the_limit_and_then_cut_at_a_character(site):
    texts = ["", None, "\\", "x\r\n'; --", "${x} %s ?", "z" * 65535, "é" * 40_000]
    rows = [(at, text, at * 1e300) for at, text in enumerate(texts)]
    table = Contents("t", {"n": Kind.INTEGER, "note": Kind.TEXT, "x": Kind.FLOAT}, rows)
    with closing(open_writer(RunContext.of(project_dir=site.folder).credentials)) as writer:
        writer.replace(Schema(None, "out"), [table], "dev")

    assert site.ask("select n, note, x from out.t order by n") == [
        *rows[:-1],
        (6, "é" * 32766 + "…", 6 * 1e300),
    ]


def test_another_database_is_not_published_to(site):
    with closing(open_writer(RunContext.of(project_dir=site.folder).credentials)) as writer:
        with pytest.raises(WarehouseError, match="connects to the database shop"):
            writer.replace(Schema("lake", "out"), [], "dev")

        assert site.ask("select 1 from pg_namespace where nspname = 'out'") == []


def test_views_that_are_bound_to_each_other_are_taken_over_unless_another_is_bound_too(site):
    site.ask("""
        create schema out;
        create view out.v as select 'theirs'::varchar(9) as note;
        create view out.w as select note from out.v;
        create view main.mine as select note from out.w""")
    tables = [Contents(name, {"note": Kind.TEXT}, [("ours",)]) for name in "vw"]
    with closing(open_writer(RunContext.of(project_dir=site.folder).credentials)) as writer:
        with pytest.raises(WarehouseError, match="depend"):
            writer.replace(Schema(None, "out"), tables, "dev", take_over=True)
        site.ask("drop view main.mine")
        writer.replace(Schema(None, "out"), tables, "dev", take_over=True)

    assert site.ask("select w.note, old.note from out.w, out.w_before_dq as old") == [("ours", "theirs")]
