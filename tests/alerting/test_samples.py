"""Samples, and the store's move to the format that holds them."""

import json
from datetime import datetime, timezone

import dq_dagster
from tests.support.alerts import ruled, run
from tests.support.site import day

ON = {"dq:store_table_samples": True}


def samples(site, **options):
    return {sample.table: sample.rows for sample in dq_dagster.read_samples(**site.options(), **options)}


def test_a_sample_is_real_json_with_real_nulls(site, store_url):
    columns = (
        '"at" timestamp, "order" text, ok boolean, price decimal(30, 2), ratio float8, doc json, email text'
    )
    rows = [
        (None, "undated", None, None, None, None, "a@x.io"),
        (day(0), "None", False, "12345678901234567890.12", "NaN", None, "a@x.io"),
        (day(1), 'a\\b $$ "c"', True, 1.5, 0.25, '{"a": [1, null]}', "a@x.io"),
    ]
    site.table("t", columns, rows)
    site.monitor("t", time_filter="at", private_columns=["email"], columns=["ok"])
    run(site, 0, vars=ON, store=store_url)

    found = samples(site, store=store_url)["t"]
    assert list(found[0]) == ["at", "order", "ok", "price", "ratio", "doc"]
    assert [list(row.values()) for row in json.loads(json.dumps(found, allow_nan=False))] == [
        ["2026-01-06T00:00:00", 'a\\b $$ "c"', True, 1.5, 0.25, {"a": [1, None]}],
        ["2026-01-05T00:00:00", "None", False, "12345678901234567890.12", "NaN", None],
        [None, "undated", None, None, None, None],
    ]


def test_samples_are_opt_in_small_filtered_and_kept_for_tables_that_were_not_run(duck):
    ruled(duck, "a", [30], where="id >= 5")
    ruled(duck, "b", [3])
    run(duck, 0)
    assert samples(duck) == {}

    run(duck, 0, vars=ON)
    run(duck, 0, vars=ON, select="b")
    assert [row["id"] for row in samples(duck)["a"]] == list(range(5, 15))
    assert list(samples(duck, select="b")) == ["b"]


def test_a_private_column_that_is_renamed_stays_out(duck):
    duck.table("t", "id int, email text", [(1, "a@x.io")])
    duck.monitor("t")
    variables = {**ON, "dq:private_columns": ["email"]}
    duck.run(vars=variables)
    duck.sql("alter table t rename email to contact")
    duck.run(vars=variables)

    assert samples(duck) == {"t": [{"id": 1}]}


def test_a_sample_that_cannot_be_taken_leaves_a_note_and_the_measurements(duck):
    duck.sql("create view t as select 1 as id, cast(code as int) as n from (values ('secret')) v(code)")
    duck.monitor("t", columns=["id"])
    [table] = duck.run(vars=ON, as_of=datetime(2026, 1, 5, tzinfo=timezone.utc)).tables

    assert (table.status, duck.values(0)[None, "row_count"]) == ("learning", 1)
    assert table.notes[-1].startswith("No sample was taken")
    assert "secret" not in table.notes[-1]
