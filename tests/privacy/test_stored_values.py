"""A column that becomes private is private in all that is read, sent or published from then on."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

import dq_dagster
from dq_dagster.privacy.policy import COUNTS_AND_RATES
from tests.privacy.doors import dagster_events, from_the_history, printed
from tests.support import old_store
from tests.support.alerts import failed_test, notify
from tests.support.dagster import execute, stand_in_definitions
from tests.support.site import Site, day

PLANTED = re.compile(r"(?<![\w.-])9?7[12],?234(?!\w)|zebras")
PAY = {
    "time_filter": "at",
    "dimensions": ["unit"],
    "metrics": {"table": [{"top": {"sql": "max(wage)"}}]},
    "rules": [
        {"metric": "max", "column": "wage", "max": 72000},
        {"metric": "top", "max": 72000},
        {"metric": "row_count", "min": 30, "per_dimension": True},
    ],
}
KEEP_ROWS = {"dq:store_table_samples": True, "dq:save_test_history": True}


def declare(site, staff=None, pay=PAY, variables=None):
    """`pay` is monitored, and is made from `staff` under other names."""
    code = """select "at", id, salary as wage, lower(team) as unit from {{ ref('staff') }}"""
    site.monitor("staff", monitored=False, **staff or {})
    site.monitor("pay", **pay, node={"raw_code": code, "depends_on": {"nodes": ["model.shop.staff"]}})
    site.configure(vars={**KEEP_ROWS, **(variables or {})})


def leaks(shown):
    return {
        door: text[max(m.start() - 150, 0) : m.end() + 50]
        for door, text in shown.items()
        if (m := PLANTED.search(text))
    }


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """A history with broken rules, anomalies, a restated day, rows and waiting news, all of them public so far."""
    site = Site(tmp_path_factory.mktemp("lived") / "shop")
    site.sql(f"""
        create table staff as
        select timestamp '{day(0)} 09:00' + to_days(d::int) as "at", id, 71234 + 1000 * (d >= 20)::int as salary,
            'zebras' as team
        from range(24) days(d), range(50) ids(id) where d < 20 or id < 20;
        create view pay as select "at", id, salary as wage, lower(team) as unit from staff""")
    declare(site)
    site.run(as_of=day(20))
    site.sql(f"""update staff set salary = 972234 where "at"::date = '{day(15)}'""")
    site.run(as_of=day(23), run_results=failed_test(site, "pay", day(22)), vars={"dq:watch_values": True})
    return site


@pytest.fixture
def site(lived, duck):
    shutil.copytree(lived.folder / ".dq", duck.folder / ".dq")
    shutil.copy(lived.folder / "shop.duckdb", duck.folder)
    duck.nodes = dict(lived.nodes)
    declare(duck)
    dq_dagster.accept_warehouse(**duck.options())
    return duck


def test_every_door_shows_the_values_while_they_are_public(site):
    shown = from_the_history(site)

    assert leaks(shown).keys() == shown.keys()
    assert "kind='restated'" in shown["read_incidents"]


@pytest.mark.parametrize(
    "settings",
    [
        {"staff": {"private_columns": ["salary", "team"]}},
        {"variables": {"dq:private_columns": ["wage", "unit"]}},
        {"staff": {"private_colums": ["salary", "team"]}},
        {"staff": {"private_columns": ["salery", "teem"]}},
    ],
    ids=["upstream", "var", "misspelt key", "misspelt name"],
)
def test_no_door_shows_them_once_they_are_private(site, settings):
    printed(site, "publish")
    declare(site, **settings)
    shown = from_the_history(site)

    assert not leaks(shown)
    assert "row_count" in shown["metrics"]


def test_nor_do_later_runs_alerts_and_endings(site, instance, web, send_to):
    send_to(web.variables("hook", "pager"))
    web.on_request = lambda _: (503, "", {})
    assert notify(site).failures
    web.on_request = lambda _: None
    web.hook.clear(), web.pages.clear()
    at_least = [{"metric": "row_count", "min": 30}]
    declare(site, {"private_columns": ["salary", "team"]}, {"time_filter": "at", "rules": at_least})
    site.sql(f"""delete from staff where "at"::date = '{day(10)}' and id < 40""")

    commands = [
        ["notify"],
        ["incidents", "ack", "pay"],
        ["run", "--as-of", day(24)],
        ["run", "--start", day(9), "--end", day(24)],
        ["backtest", "--start", day(19), "--end", day(24)],
        ["notify"],
        ["incidents", "expected", "pay"],
        ["incidents", "reopen", "pay"],
        ["incidents", "resolve", "pay"],
        ["notify"],
    ]
    shown = {}
    for at, words in enumerate(commands):
        results = printed(site, *words)
        assert results[0].exit_code < 2, results[0].output
        shown[f"{at} {words[0]}"] = " ".join(result.output for result in results)
    execute(stand_in_definitions(site), instance, dq_dagster.dq_selection(), day(22))
    shown |= {"dagster": dagster_events(instance), "sent": str([web.hook, web.pages])}

    assert not leaks(shown | from_the_history(site))
    assert "left out, as they may be private" in shown["sent"]
    assert "row_count" in shown["dagster"]


def test_a_dead_table_does_not_tell_its_newest_time_once_that_is_private(duck):
    duck.table("people", "born timestamp", [(day(-400),)])
    duck.monitor("people", time_filter="born")
    [finding] = duck.run(as_of=day(1)).findings
    assert finding.detail.age

    duck.monitor("people", time_filter="born", private_columns=["born"])
    [incident] = dq_dagster.read_incidents(**duck.options())

    assert incident.findings[0].detail.type == "withheld"


def test_an_error_that_the_first_released_format_stored_is_withheld(duck):
    old_store.declare(duck)
    file = duck.folder / ".dq" / "history.db"
    old_store.load(old_store.FOLDER / "0003.db", f"sqlite:///{file}")
    with closing(sqlite3.connect(file)) as connection, connection:
        error = (
            "'$.problems[0].finding.kind', 'error', '$.problems[0].finding.message', 'Bad pattern: zebras'"
        )
        connection.execute(f"update dq_incidents set body = json_replace(body, {error})")
    assert "zebras" in printed(duck, "incidents")[0].output

    duck.configure(vars={"dq:private_columns": ["country"]})

    assert not any("zebras" in result.output for result in printed(duck, "incidents"))


def test_a_history_of_the_first_released_format_is_screened_too(duck):
    old_store.declare(duck)
    old_store.load(old_store.FOLDER / "0003.db", f"sqlite:///{duck.folder}/.dq/history.db")
    assert "Ivoire" in from_the_history(duck)["metrics"]

    duck.configure(vars={**KEEP_ROWS, "dq:private_columns": ["country", "amount"]})
    shown = from_the_history(duck)

    assert [door for door, text in shown.items() if "Ivoire" in text] == []
    of_amount = {value.metric for value in duck.metrics() if value.column == "amount"}
    assert "nulls_count" in of_amount
    assert of_amount <= COUNTS_AND_RATES
    assert "revenue" not in shown["metrics"]
