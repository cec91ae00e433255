"""The store, on SQLite and on Postgres."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dq_dagster import StoreError
from dq_dagster.history import schema
from dq_dagster.history.store import Store
from tests.support.site import H, day

Z_SCORE = {"name": "z_score"}


def schema_changes(site, **options):
    return [(f.table, f.message) for f in site.run(**options).findings if f.kind == "schema_change"]


def test_the_migrations_give_todays_tables(store_url):
    with Store(store_url) as store:
        store.prepare()
        with store.reading() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
            assert context.get_current_revision() == schema.REVISION
            assert compare_metadata(context, schema.metadata) == []


def test_a_store_that_refuses_the_password_does_not_repeat_it(duck, postgres):
    duck.monitor("t")

    with pytest.raises(StoreError, match="authentication failed") as raised:
        duck.run(store=f"postgresql://postgres:wrong-horse@127.0.0.1:{postgres.port}/postgres")
    assert "wrong-horse" not in str(raised.value)


@pytest.mark.parametrize(
    "change", [{"where": "id < 10"}, {"metrics": {"table": [{"total": {"sql": "sum(amount) * 1000"}}]}}]
)
def test_a_changed_definition_starts_a_new_baseline(duck, store_url, change):
    duck.daily("t", [*H, 100])
    settings = {
        "time_filter": "at",
        "anomaly_detector": Z_SCORE,
        "metrics": {"table": [{"total": {"sql": "sum(amount)"}}]},
    }
    duck.monitor("t", **settings)
    duck.run_day(27, store=store_url)
    before = duck.values(20, store=store_url)[None, "total"]
    duck.monitor("t", **{**settings, **change})

    assert duck.run_day(28, store=store_url).status == "pass"
    [total] = [
        item.value
        for item in duck.metrics(start=day(20), end=day(21), store=store_url)
        if item.metric == "total"
    ]
    assert total != before


def test_a_new_metric_does_not_cost_the_history_of_rows_that_are_gone(duck):
    duck.daily("t", [*H, 100])
    duck.monitor("t", time_filter="at", anomaly_detector=Z_SCORE)
    duck.run_day(27)
    duck.sql(f"""delete from t where "at" < '{day(14)}'""")
    duck.monitor("t", time_filter="at", anomaly_detector=Z_SCORE, metrics={"column": {"amount": ["sum"]}})

    assert duck.run_day(28).status == "pass"
    assert [item.value for item in duck.metrics() if item.metric == "row_count"] == [*H, 100]
    assert (duck.values(0)["amount", "sum"], duck.values(14)["amount", "sum"]) == (None, 1200)


def test_a_dropped_column_is_one_change_reported_once(site):
    site.table("t", "id int, done boolean")
    site.monitor("t")
    assert schema_changes(site) == []

    site.sql("alter table t drop column done")
    spelt = "bool" if site.engine == "bigquery" else "boolean"
    assert [message.lower() for _, message in schema_changes(site)] == [f"column done was removed ({spelt})"]
    assert schema_changes(site) == []


def test_kinds_of_schema_change(site):
    site.table("t", "a int, b int, wider decimal(10, 2), narrower decimal(10, 2), moved int")
    site.monitor("t")
    site.run()
    site.table("t", "moved int, a text, b int, wider decimal(14, 2), narrower decimal(10, 0), new int")
    [table] = site.run().tables

    assert (table.status, {finding.severity for finding in table.findings}) == ("warn", {"warn"})
    assert [finding.column for finding in table.findings] == ["a", "narrower", "new"]


def test_a_column_that_becomes_required_is_a_change(site):
    site.table("t", "b int")
    site.monitor("t")
    site.run()
    site.table("t", "b int not null")

    assert schema_changes(site) == [("t", "column b changed from nullable to not null")]


def test_a_change_is_kept_for_a_table_that_was_not_selected_and_told_if_it_breaks_the_settings(duck):
    for name in "ab":
        duck.table(name, "id int, done int")
        duck.monitor(name, columns=["done"])
    duck.run()
    duck.sql("alter table b drop column done")

    assert schema_changes(duck, select="a") == []
    assert [finding.kind for finding in duck.run().findings] == ["error", "schema_change"]
