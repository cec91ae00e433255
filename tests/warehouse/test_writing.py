"""Replacing tables' rows, on each engine."""

from contextlib import closing
from datetime import datetime
from functools import partial
from hashlib import md5

import pytest

from dq_dagster import WarehouseError
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.blocks import Block, Hashes
from dq_dagster.warehouse.engines import open_writer
from dq_dagster.warehouse.types import Kind
from dq_dagster.warehouse.writer import Batch, Contents, Schema
from tests.support.postgres import PASSWORD
from tests.support.site import Site

COLUMNS = {
    "order": Kind.TEXT,
    "n": Kind.INTEGER,
    "x": Kind.FLOAT,
    "flag": Kind.BOOLEAN,
    "at": Kind.TIMESTAMP,
}
TEXT = {"order": Kind.TEXT}


def replace(site, *tables, schema="out", owner="dev", **options):
    with closing(open_writer(RunContext.of(project_dir=site.folder).credentials)) as writer:
        return writer.replace(Schema(None, schema), tables, owner, **options)


def test_awkward_values_arrive_as_they_are(site):
    texts = [
        "",
        None,
        'a"b,c',
        "\\.",
        "x\n\\.\ny",
        "x\r\ny\r",
        "$$'; drop table t; --",
        "é😀",
        "${env:HOME} %s ?",
        "z" * 3_000_000,
    ]
    rows = [
        (text, 2**62 + n, 0.1 + n * 1e300, n == 1, datetime(2026, 1, 5, n)) for n, text in enumerate(texts)
    ]
    rows.append((None,) * 5)

    schema = "Odd" if site.engine in ("spark", "bigquery") else 'O"dd'
    written = replace(site, Contents("t", COLUMNS, rows), Contents("twin", COLUMNS, "t"), schema=schema)

    assert written.rows == {"t": 11, "twin": 11}
    twin = '"' + schema.replace('"', '""') + '".twin'
    assert site.ask(f"select * from {twin} order by n nulls last") == [(*row, "dev") for row in rows]


def test_blocks_arrive_as_rows_in_several_parts_and_what_the_engine_cannot_hold_is_replaced(
    site, monkeypatch
):
    monkeypatch.setattr("dq_dagster.warehouse.blocks._ROWS_IN_A_PART", 2)
    columns = {"id": Kind.TEXT, "shared": Kind.TEXT, "own": Kind.TEXT, "x": Kind.FLOAT}
    blocks = [
        Block(2, (Hashes("é\0", ["a", "b"], "\0"), "100%\0", ["\ud83d", "\0"], [1 / 3, 2.0])),
        Block(0, (Hashes("", [], ""), "none", [], [])),
        Block(1, (Hashes("", ["c"], ""), None, [None], [3.0])),
    ]
    batches = [Batch(str(at), lambda block=block: block) for at, block in enumerate(blocks)]

    replace(site, Contents("t", columns, batches=batches))

    nul = "\0" if site.engine == "bigquery" else "\ufffd"
    a, b, c = (md5(text.encode()).hexdigest() for text in ("é\0a\0", "é\0b\0", "c"))
    assert site.ask("select id, shared, own, x from out.t order by x") == [
        (a, f"100%{nul}", "?", 1 / 3),
        (b, f"100%{nul}", nul, 2.0),
        (c, None, None, 3.0),
    ]


def test_only_the_batches_that_a_table_lacks_are_made(site):
    made = []

    def write(*digests):
        def make(digest):
            made.append(digest)
            return Block(1, [[digest]])

        batches = [Batch(digest, partial(make, digest), 1) for digest in digests]
        replace(site, Contents("t", TEXT, batches=batches), Contents("twin", TEXT, "t", batches))

    write("stays", "goes")
    write("stays", "comes")

    assert made == ["stays", "goes", "comes"]
    for table in ("t", "twin"):
        assert site.ask(f'select "order" from out.{table} order by 1') == [("comes",), ("stays",)]


def test_a_second_write_replaces_the_rows_and_adds_new_columns_under_a_users_view(site):
    replace(site, Contents("t", TEXT, [("old",)]), Contents("none", TEXT, []))
    site.ask('create view main.mine as select "order" from out.t')

    replace(site, Contents("t", {**TEXT, "n": Kind.INTEGER}, [("new", 1)]))

    assert site.ask("select * from main.mine") == [("new",)]
    assert site.ask("select n from out.t") == [(1,)]


def test_a_write_that_fails_half_way_changes_nothing(site):
    replace(site, Contents("t", TEXT, [("old",)]))

    with pytest.raises(WarehouseError):
        replace(site, Contents("t", TEXT, [("new",)]), Contents("u", {"n": Kind.INTEGER}, [("many",)]))

    assert site.ask('select "order" from out.t') == [("old",)]
    with (
        closing(open_writer(RunContext.of(project_dir=site.folder).credentials)) as writer,
        writer.transaction(),
    ):
        assert list(writer.survey(Schema(None, "out"))) == ["t"]


def test_an_interrupted_write_changes_nothing_and_does_not_hold_up_the_next(site):
    def interrupted():
        yield ("new",)
        raise KeyboardInterrupt

    replace(site, Contents("t", TEXT, [("old",)]))

    with pytest.raises(KeyboardInterrupt):
        replace(site, Contents("t", TEXT, [("new",)]), Contents("u", TEXT, interrupted()))

    assert site.ask('select "order" from out.t') == [("old",)]
    assert replace(site, Contents("t", TEXT, [])).rows == {"t": 0}


def test_another_targets_rows_are_replaced_only_when_asked(site):
    replace(site, Contents("t", TEXT, [("old",)]), owner="prod")

    with pytest.raises(WarehouseError, match="published for 'prod', and this is 'dev'"):
        replace(site, Contents("t", TEXT, [("new",)]))
    assert replace(site, Contents("t", TEXT, [("new",)]), take_over=True).kept == ()
    assert site.ask("select * from out.t") == [("new", "dev")]


def test_tables_and_views_of_others_are_refused_or_else_copied_first(site):
    site.ask("create schema out")
    site.ask("""create table out.t as select 'theirs' as "order", 7 as extra""")
    for view, source in (("out.v", "out.t"), ("out.w", "out.v"), ("main.mine", "out.v")):
        site.ask(f'create view {view} as select "order" from {source}')
    if site.postgres:
        site.ask("grant select on out.v to public")
    tables = [Contents(name, TEXT, [(f"our {name}",)]) for name in "tvw"]

    with pytest.raises(WarehouseError, match=r"has t, v and w, which dq did not make.*--take-over"):
        replace(site, *tables)
    assert site.ask("select * from main.mine") == [("theirs",)]

    assert replace(site, *tables, take_over=True).kept == ("t_before_dq", "v_before_dq", "w_before_dq")
    assert site.ask("select * from out.t_before_dq") == [("theirs", 7)]
    assert site.ask("select * from out.w_before_dq") == [("theirs",)]
    assert site.ask("select * from main.mine") == [("our v",)]
    if site.postgres:
        assert site.ask("select has_table_privilege('public', 'out.v', 'select')") == [(True,)]

    site.ask("drop table out.t")
    site.ask("create table out.t as select 'again' as \"order\"")
    with pytest.raises(WarehouseError, match="already has t_before_dq"):
        replace(site, *tables, take_over=True)
    assert site.ask("select * from out.t_before_dq") == [("theirs", 7)]


def test_on_postgres_materialized_views_and_other_roles_views_outlast_a_take_over(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    builder, analyst = (f"{role}_{site.database}" for role in ("builder", "analyst"))
    site.sql(f"""
        create role {builder} login password '{PASSWORD}';
        create role {analyst};
        create schema out authorization {builder};
        grant all on schema main, out to {analyst};
        set role {builder};
        create view out.v as select 'theirs'::text as "order", 7 as secret;
        grant select ("order") on out.v to {analyst};
        set role {analyst};
        create view board as select "order" from out.v;
        create materialized view nightly as select "order" from out.v""")
    site.write(
        "profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": {**site.target, "user": builder}}}}
    )

    for text in ("first", "second"):
        replace(site, Contents("v", TEXT, [(text,)]), take_over=True)

    as_analyst = f"set role {analyst}; refresh materialized view nightly; "
    read = 'select * from board union all select * from nightly union all select "order" from out.v'
    assert site.sql(as_analyst + read) == [("second",)] * 3
    assert site.sql(f"select has_column_privilege('{analyst}', 'out.v', 'secret', 'select')") == [(False,)]
