"""Every format that was released is opened and continued from. A later one is not touched."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import func, select

import dq_dagster
from dq_dagster import StoreError, WarehouseError
from dq_dagster.history import schema
from dq_dagster.history.store import Store
from tests.history.projects import as_project
from tests.support import old_store
from tests.support.alerts import incidents, notify
from tests.support.forks import Dq
from tests.support.old_store import NEXT_DAY
from tests.support.site import Site, day

STORES = sorted(old_store.FOLDER.glob("*.db"))


def rows(url, *tables):
    with Store(url) as store, store.reading() as connection:
        return {tuple(row) for table in tables for row in connection.execute(select(table))}


def windows(url):
    """All that is stored of them, apart from what changes when an old window gains its profile."""
    kept = [column for column in schema.windows.c if column.name not in ("profile", "measured_at", "details")]
    details = func.replace(schema.windows.c.details, " ", "").label("details")
    return rows(url, select(*kept, details).subquery())


def test_todays_format_has_a_store():
    assert STORES[-1].stem == schema.REVISION, "Run python -m tests.support.old_store."


@pytest.mark.parametrize("file", STORES, ids=lambda file: file.stem)
def test_an_old_store_is_read_whole_and_continued_from(duck, store_url, file, web, send_to):
    results = old_store.declare(duck)
    old_store.load(file, store_url)
    assert old_store.contents(duck, store_url) == json.loads(file.with_suffix(".json").read_text())

    def news():
        deliveries = notify(duck, store=store_url).deliveries
        return [[(notice.subject.name, notice.event) for notice in d.message.notices] for d in deliveries]

    send_to(web.variables("pager"))
    assert news() == [[("broken", "opened")], [("spiked", "resolved")]]

    # With the past gone from the warehouse, a verdict can only rest on the store.
    before = windows(store_url)
    for name in ("orders", "spiked"):
        duck.sql(f"""delete from {name} where "at" < '{day(NEXT_DAY)}'""")
    result = duck.run(store=store_url, start=day(NEXT_DAY), end=day(NEXT_DAY + 1), run_results=results)
    statuses = {table.name: table.windows[0].status for table in result.tables}
    assert statuses == {
        "broken": "fail",
        "muted": "fail",
        "orders": "pass",
        "spiked": "pass",
        "whole": "skipped",
    }
    after = windows(store_url)
    assert (before - after, len(after - before)) == (set(), 4)
    # The low counts have lasted by now. An incident of the first release gets no reminder.
    assert news() == ([] if file == STORES[0] else [[("broken", "reminder")]])

    duck.sql("alter table spiked drop column country")
    duck.run(store=store_url, start=day(NEXT_DAY), end=day(NEXT_DAY + 1))
    assert news() == [[("spiked", "opened")]]


def test_the_first_run_after_an_upgrade_repeats_nothing(duck, tmp_path, store_url, web, send_to):
    old_store.declare(duck)
    # The first release ended an anomaly once it had lasted, even while a broken rule kept the incident open.
    edited = Path(shutil.copy(STORES[0], tmp_path))
    with closing(sqlite3.connect(edited)) as store, store:
        store.execute("""update dq_incidents set body = json_remove(
            json_set(body, '$.ended', json_array(json_extract(body, '$.problems[1]'))), '$.problems[1]'
        ) where id = 4""")
    old_store.load(edited, store_url)
    send_to(web.variables("pager"))
    notify(duck, store=store_url)
    before = {incident.id: incident.status for incident in incidents(duck, store=store_url)}

    result = duck.run(store=store_url, as_of=day(NEXT_DAY + 1), exclude="whole")

    assert "restated" not in {finding.kind for finding in result.findings}
    assert [window.start.date() for window in result.tables[2].windows] == [day(NEXT_DAY)]
    assert notify(duck, store=store_url).deliveries == ()
    assert {incident.id: incident.status for incident in incidents(duck, store=store_url)} == before
    assert sorted(before.values()) == ["acknowledged", "muted", "open"]


def test_late_rows_from_before_an_upgrade_are_no_restatement_and_lost_rows_are(duck, store_url):
    old_store.declare(duck)
    old_store.load(STORES[0], store_url)
    duck.sql(f"""
        insert into orders select "at" - interval 1 hour, id, amount, country from orders
        where id % 5 = 0 and "at" < '{day(28)}';
        delete from orders where "at"::date = '{day(20)}' and id >= 25""")

    result = duck.run(store=store_url, as_of=day(NEXT_DAY + 1), select="orders")

    assert {f.window_start.date() for f in result.findings if f.kind == "restated"} == {day(20)}


@pytest.mark.parametrize(
    ("resolution", "ended_as", "words"),
    [
        ("a newer window passed", "moved_on", "3 Feb is still"),
        ("it passed when measured again", "mended", "measured again"),
        ("it has lasted, and is taken as the usual level from now on", "moved_on", "it lasted"),
        ("on call marked it resolved", "closed", "on call marked it resolved"),
    ],
)
def test_an_old_incident_ended_as_its_resolution_shows(duck, tmp_path, resolution, ended_as, words):
    edited = Path(shutil.copy(STORES[0], tmp_path))
    with closing(sqlite3.connect(edited)) as store, store:
        store.execute(
            "update dq_incidents set body = json_set(body, '$.resolution', ?) where id = 3", [resolution]
        )
    duck.monitor("spiked")

    [incident] = incidents(duck, store=f"sqlite:///{edited}", select="spiked", resolved=True)

    assert (incident.ended_as, words in incident.resolution) == (ended_as, True)


def test_two_projects_that_shared_an_old_store_each_take_their_own(duck, tmp_path, store_url, web, send_to):
    shared = Path(shutil.copy(STORES[0], tmp_path))
    with closing(sqlite3.connect(shared)) as store, store:
        for table, column in store.execute("""
            select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c
            where t.type = 'table' and c.name in ('table_id', 'body', 'findings')""").fetchall():
            store.execute(f"update {table} set {column} = replace({column}, 'shop.broken', 'billing.broken')")
    old_store.load(shared, store_url)
    old_store.declare(duck)
    billing = Site(tmp_path / "billing")
    billing.nodes = {"model.shop.broken": duck.nodes.pop("model.shop.broken")}
    as_project(billing, "billing")
    send_to(web.variables("pager"))

    def news(site):
        deliveries = notify(site, store=store_url).deliveries
        return [notice.subject.name for delivery in deliveries for notice in delivery.message.notices]

    assert [news(site) for site in (duck, billing, duck, billing)] == [["spiked"], ["broken"], [], []]
    assert [incident.subject.name for incident in incidents(billing, store=store_url)] == ["broken"]
    assert {value.table for value in duck.metrics(store=store_url)} == {"muted", "orders", "spiked", "whole"}


def test_rows_that_the_first_release_published_are_replaced_only_by_its_history(duck, tmp_path):
    old_store.declare(duck)
    upgraded = {"store": f"sqlite:///{tmp_path}/upgraded.db"}
    old_store.load(STORES[0], upgraded["store"])
    dq_dagster.publish(**duck.options(), **upgraded)
    duck.sql("alter table main_re.re_data_monitored drop column history_key")
    duck.run(as_of=day(NEXT_DAY))

    with pytest.raises(WarehouseError, match="that this history lacks"):
        dq_dagster.publish(**duck.options())

    assert dq_dagster.publish(**duck.options(), **upgraded).rows["re_data_alerts"]


def test_a_newer_store_is_refused_and_left_as_it_is(duck, store_url, web, send_to):
    old_store.declare(duck)
    old_store.load(STORES[-1], store_url)
    with Store(store_url) as store, store.writing() as connection:
        connection.exec_driver_sql(f"update {schema.VERSION_TABLE} set version_num = '9999'")
    send_to(web.variables("pager"))

    def state():
        if store_url.startswith("sqlite"):
            return {
                file: file.read_bytes()
                for file in Path(store_url.removeprefix("sqlite:///")).parent.iterdir()
            }
        return rows(store_url, *schema.metadata.sorted_tables)

    before = state()
    commands = [
        *([name] for name in ("run", "metrics", "notify", "incidents", "publish", "debug")),
        *(["run", "--dry-run"], ["notify", "--dry-run"], ["notify", "--discard", "webhook"]),
        ["incidents", "resolve", "broken"],
        ["report", "--html", duck.folder / "report.html"],
    ]
    for command in commands:
        run = Dq(duck, *command, "--store", store_url).wait()
        assert (run.code, "written by a newer dq-dagster" in run.out + run.err) == (2, True), (
            run.out + run.err
        )
    with pytest.raises(StoreError, match="Upgrade this one"):
        duck.metrics(store=store_url)
    assert (state(), web.pages) == (before, [])
