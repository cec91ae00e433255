"""Passwords and private values are planted, every door is opened, and nothing that comes out holds one."""

import json
import logging
import os
import random
import struct
import traceback
from urllib.parse import quote

import dagster as dg
import pytest
from sqlalchemy import select

import dq_dagster
from dq_dagster import DqError, DqResource
from dq_dagster.history import schema
from dq_dagster.history.store import Store
from tests.privacy.doors import dagster_events, printed, published, unpacked
from tests.support import postgres as postgres_server
from tests.support import services
from tests.support.alerts import failed_test
from tests.support.branch import Branch
from tests.support.dagster import execute, stand_in_definitions
from tests.support.site import Site, day
from tests.web.review.conftest import serve  # noqa: F401

_draw = random.Random(9)
PRIVATE_TEXT, WRONG_PASSWORD = ("".join(_draw.choices("bcdfghjkmnpqrstvwxz", k=12)) for _ in range(2))
PRIVATE_NUMBER = _draw.randrange(10**8, 10**9)
PASSWORDS = (
    postgres_server.PASSWORD,
    services.PASSWORD,
    services.TOKEN,
    services.HOOK_KEY,
    services.PAGER_KEY,
)
PLANTED = [
    *(form.encode() for text in (*PASSWORDS, WRONG_PASSWORD, PRIVATE_TEXT) for form in (text, quote(text))),
    *(form.format(PRIVATE_NUMBER).encode() for form in ("{}", "{:,}")),
    struct.pack("<d", PRIVATE_NUMBER),
]
DAYS = {"start": day(0), "end": day(2)}
RUN = ("run", "--start", day(0), "--end", day(2))


def assert_clean(*outputs):
    for output in outputs:
        data = output if isinstance(output, bytes) else str(output).encode()
        for planted in PLANTED:
            at = data.find(planted)
            assert at < 0, data[max(at - 300, 0) : at + 100]


@pytest.fixture(autouse=True)
def logs_are_searched(caplog, capfd):
    # That is the log of the tests' own mail server.
    caplog.set_level(logging.ERROR, "mail.log")
    caplog.set_level(logging.DEBUG)
    yield
    assert_clean(*map(logging.Formatter().format, caplog.get_records("call")), *capfd.readouterr())


@pytest.fixture
def shop(tmp_path, postgres, web, mailbox, send_to):
    """`people` breaks a rule and differs from the base. `broken` makes the warehouse quote a private value."""
    branch = Branch(site := Site(tmp_path / "shop", postgres))
    columns = 'id int, "at" timestamp, country text, email text, salary bigint'
    rows = [(n, day(n % 2), "Peru", PRIVATE_TEXT, PRIVATE_NUMBER) for n in range(20)]
    changed = [(n, at, "Chile", f"{email}!", salary) for n, at, _, email, salary in rows[:10]]
    private, bad_filter = {"private_columns": ["email", "salary"]}, "cast(email as int) > 0"
    branch.tables(columns, rows, changed, name="people", diff_key="id", **private)
    branch.tables(columns, rows, changed, name="broken", diff_where=bad_filter, **private)
    rules = [{"metric": "row_count", "min": 100}]
    site.monitor("people", time_filter="at", dimensions=["country"], rules=rules, owners="a@x.io", **private)
    site.monitor("broken", time_filter="at", where=bad_filter, owners="a@x.io", **private)
    site.configure(vars={"dq:store_table_samples": True, "dq:save_test_history": True})
    store = postgres.url(postgres.new_database())
    send_to(web.variables("hook", "bot", "pager"), mailbox.variables(), DQ_STORE=store)
    branch.options()
    return branch


def command(site, name, *arguments, code=None):
    """What it prints, plainly and as JSON."""
    results = printed(site, name, *arguments)
    assert_clean(*(result.output for result in results))
    assert code in (None, results[0].exit_code), results[0].output
    return results[0].output


def call(function, **options):
    try:
        result = function(**options)
    except DqError as error:
        assert_clean(repr(error), *traceback.format_exception(error))
        return error
    assert_clean(repr(result), result.to_dict() if hasattr(result, "to_dict") else "")
    return result


def assert_store_is_clean(site):
    with Store(os.environ["DQ_STORE"]) as store, store.reading() as connection:
        rows = [row for table in schema.metadata.sorted_tables for row in connection.execute(select(table))]
    assert_clean(*(cell for row in rows for cell in row))
    return str(rows)


def test_monitoring_alerts_the_report_and_publishing(shop, web, mailbox):
    site = shop.site
    results = failed_test(site, "people", day(1))
    command(site, "notify", code=0)
    assert "could not be converted" in command(site, *RUN, "--run-results", results, code=2)
    for words in (
        [*RUN, "--dry-run"],
        [*RUN, "--warehouse", site.url()],
        ["metrics"],
        ["incidents"],
        ["debug"],
    ):
        command(site, *words)
    command(site, "init")
    command(site, "backtest", *RUN[1:])
    command(site, "notify", "--dry-run", code=0)
    command(site, "notify", code=0)
    assert all("people" in str(sent) for sent in (web.hook, web.posts, web.pages, mailbox.mails[0]))
    parts = [part.get_content() for mail in mailbox.mails for part in mail.walk() if not part.is_multipart()]
    assert_clean(web.hook, web.posts, web.pages, *mailbox.mails, *parts)

    call(dq_dagster.monitor, **site.options(), **DAYS)
    for name in ("read_metrics", "read_incidents", "read_samples", "read_test_history"):
        assert list(call(getattr(dq_dagster, name), **site.options()))

    command(site, "report", "--html", report := site.folder / "report.html", code=0)
    assert b"Chile" in unpacked(report)
    assert_clean(unpacked(report))

    command(site, "publish", code=0)
    assert "Chile" in published(site)
    assert_clean(published(site))
    assert "Chile" in assert_store_is_clean(site)


def test_diffs_and_the_review_page(shop, serve):  # noqa: F811
    site, query = shop.site, "select * from {{ ref('people') }}"
    shop.checklist({"type": "query_diff", "params": {"sql_template": query}})
    page, summary = site.folder / "diff.html", site.folder / "diff.md"
    everything = ("--samples", 5, "--diffs", "schema,row_count,value,profile,histogram,top_k", "--code")
    assert "Chile" in command(site, "diff", *everything, "--html", page, "--markdown", summary, code=2)
    assert b"Chile" in unpacked(page)
    assert_clean(unpacked(page), summary.read_text())
    command(site, "diff", "--query", query, "--samples", 5, "--warehouse", site.url())
    call(dq_dagster.diff, **shop.options(), samples=5, base_warehouse=site.url())

    client = serve(**shop.options())
    client.ask("describe", node="model.shop.people")
    for kind in ("value_diff_detail", "profile_diff"):
        client.run(kind, model="people")
    client.run("top_k_diff", model="people", column_name="email")
    client.run("histogram_diff", model="people", column_name="salary")
    for sql in (query, query.replace("*", "upper(email), max(salary)") + " group by 1"):
        client.run("query", sql_template=sql)
    client.run("query", sql_template=query.replace("*", "cast(email as int)"))
    assert "Chile" in json.dumps(client.settled())
    assert_clean(client.settled(), client.http.get(client.url).text)


def test_dagster(shop, instance, web):
    site = shop.site
    secrets = {
        name.removeprefix("DQ_").lower(): value
        for name, value in web.variables("hook", "bot", "pager").items()
    }
    store = os.environ["DQ_STORE"]
    resource = DqResource(
        manifest=str(site.options()["manifest"]), store=store, warehouse=site.url(), **secrets
    )
    defs = stand_in_definitions(site, resource=resource)
    assert_clean(repr(resource))

    execute(defs, instance, dq_dagster.dq_selection(), day(0))
    execute(defs, instance, dg.AssetSelection.assets("people", "broken"))
    tick = defs.resolve_sensor_def("dq_alerts")(dg.build_sensor_context(instance))
    shop.options()
    defs.resolve_job_def("dq_diff").execute_in_process(
        {"ops": {"dq_diff_op": {"config": {"base": str(site.folder / "target-base")}}}},
        instance=instance,
        raise_on_error=False,
    )
    runs = instance.get_runs()
    events = dagster_events(instance)
    assert all(word in events for word in ("Chile", "could not be converted", "dq_diff/"))
    assert_clean(tick, events, *map(dg.serialize_value, runs), web.hook, web.posts, web.pages)
    assert_clean(*(dg.serialize_value(instance.get_job_snapshot(run.job_snapshot_id)) for run in runs))


def test_services_that_refuse_and_repeat_what_they_were_sent(shop, web, mailbox, send_to):
    site = shop.site
    site.run(**DAYS)
    repeated = {"hook": services.HOOK_KEY, "pager": services.PAGER_KEY}
    web.on_request = lambda target: (403, f"No such key: {repeated.get(target, services.TOKEN)}", {})
    mailbox.errors = [f"554 Bad login {services.PASSWORD}"] * 9
    assert "HTTP 403" in command(site, "notify", code=2)
    command(site, "debug", code=2)
    call(dq_dagster.notify, **site.options())

    send_to(DQ_SMTP_URL=mailbox.url.replace(quote(services.PASSWORD), WRONG_PASSWORD))
    send_to(DQ_SLACK_TOKEN=f"xoxb-{WRONG_PASSWORD}\nx", DQ_WEBHOOK_URL=f"{web.url} /{WRONG_PASSWORD}")
    command(site, "notify", code=2)
    command(site, "debug", code=2)
    assert "HTTP 403" in assert_store_is_clean(site)


@pytest.mark.parametrize("option", ["store", "warehouse"])
def test_urls_that_are_wrong(shop, option):
    site = shop.site
    url = site.url().replace(postgres_server.PASSWORD, WRONG_PASSWORD)
    for wrong in (
        url,
        url.replace(WRONG_PASSWORD, f"a@{WRONG_PASSWORD}"),
        url.replace(WRONG_PASSWORD, f"a/{WRONG_PASSWORD}"),
        url.replace(WRONG_PASSWORD, "x") + f"?password={WRONG_PASSWORD}",
        url + f"?sslpassword={WRONG_PASSWORD}&sslmode=sometimes",
        url.replace("postgresql:", "oracle:"),
        url.replace("://", ":/"),
        url.partition("@")[0],
    ):
        for words in (RUN, ["debug"], ["publish"]):
            command(site, *words, f"--{option}", wrong, code=2)
        call(dq_dagster.monitor, **site.options(), **DAYS, **{option: wrong})
    if option == "warehouse":
        assert "people" in assert_store_is_clean(site)


@pytest.mark.parametrize(
    "written", ["{}", "!{}", "a: {}", "'{{% {}'", "'{{{{ a {} }}}}'", "'{{{{ {} }}}}'", "!!int {}"]
)
def test_a_profile_whose_password_is_wrong_or_is_misread(shop, written):
    site = shop.site
    profiles = (site.folder / "profiles.yml").read_text()
    site.write("profiles.yml", profiles.replace(postgres_server.PASSWORD, written.format(WRONG_PASSWORD)))
    for words in (RUN, ["debug"], ["diff"], ["init"]):
        command(site, *words, code=2)
    call(dq_dagster.monitor, **site.options(), **DAYS)
    if written == "{}":
        assert_store_is_clean(site)
