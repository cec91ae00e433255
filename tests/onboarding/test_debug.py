import json

import pytest

import dq_dagster
from tests.support.services import PASSWORD, TOKEN, free_port
from tests.support.site import day


def checks(site, **options):
    found = {}
    for check in dq_dagster.debug(**site.options(), **options).checks:
        found.setdefault(check.part, []).append((check.status, check.message))
    return found


def statuses(site, **options):
    return {part: [status for status, _ in found] for part, found in checks(site, **options).items()}


@pytest.fixture
def orders(duck):
    duck.daily("orders", [5] * 3)
    duck.monitor("orders", time_filter="at")
    return duck


def test_a_sound_project_passes_and_nothing_is_stored(orders, store_url):
    passed = {
        part: ["pass"] for part in ("project", "manifest", "settings", "warehouse", "history", "tables")
    }
    for _ in range(2):
        assert statuses(orders, store=store_url) == {**passed, "alerts": ["warn"]}
        assert "the first run will create" in checks(orders, store=store_url)["history"][0][1]
    orders.run_day(0, store=store_url)
    assert "will create" not in checks(orders, store=store_url)["history"][0][1]


def test_each_wrong_table_is_named_with_its_fix(site):
    for name in ("good", "misspelt", "filtered", "typo"):
        site.daily(name, [5])
    site.monitor("good", time_filter="at")
    site.monitor("misspelt", time_filter="att")
    site.monitor("filtered", time_filter="at", where="contry = 'US'")
    site.monitor("typo", time_filtre="at")
    site.monitor("unbuilt")
    found = checks(site)
    assert "Did you mean 'dq_time_filter'?" in found["settings"][0][1]
    filtered, misspelt, unbuilt, good = found["tables"]
    assert "contry" in filtered[1].lower()
    assert "Did you mean 'at'?" in misspelt[1]
    assert "Build it with dbt" in unbuilt[1]
    assert good == ("pass", "The warehouse accepts the queries of 1 table")
    finished = site.dq("debug")
    assert (finished.returncode, finished.stdout.splitlines()[-1]) == (2, "4 problems to fix; 1 warning.")


def test_what_could_not_be_checked_does_not_pass(orders, tmp_path):
    found = statuses(orders, warehouse=f"postgresql://me:pw@127.0.0.1:{free_port()}/shop")
    assert (found["warehouse"], found["tables"], found["history"]) == (["error"], ["skipped"], ["pass"])
    (tmp_path / "file").touch()
    assert statuses(orders, store=f"sqlite:///{tmp_path}/file/history.db")["history"] == ["error"]
    result = dq_dagster.debug(project_dir=tmp_path)
    assert [check.status for check in result.checks[:6]] == ["error", *["skipped"] * 5]


def test_destinations_are_signed_in_to_without_a_message(orders, web, mailbox, send_to):
    send_to(web.variables("hook", "bot", "pager"), mailbox.variables())
    found = statuses(orders)
    assert [found[name] for name in ("slack", "email")] == [["pass"]] * 2
    assert [found[name] for name in ("slack_webhook", "webhook")] == [["skipped"]] * 2
    assert [*web.hook, *web.posts, *web.pages, *mailbox.mails] == []


def test_a_test_message_reaches_each_destination(orders, web, mailbox, send_to):
    send_to(web.variables("hook", "bot", "pager"), mailbox.variables(), DQ_MAIL_TO="data@example.com")
    assert dq_dagster.debug(**orders.options(), send_test=True).exit_code() == 0
    titles = [web.hook[0]["text"], web.posts[0]["text"], web.pages[0]["title"], mailbox.mails[0]["Subject"]]
    assert set(titles) == {"[dev] This is a test of data-quality alerts"}


def test_refused_credentials_are_named_but_not_shown(orders, web, mailbox, send_to):
    wrong_url = mailbox.url.replace("w0rd", "w1rd")
    send_to(web.variables("bot"), mailbox.variables(), DQ_SLACK_TOKEN=f"{TOKEN}x", DQ_SMTP_URL=wrong_url)
    finished = orders.dq("debug", "--json")
    messages = {
        c["part"]: c["message"] for c in json.loads(finished.stdout)["checks"] if c["status"] == "error"
    }
    assert "Check DQ_SLACK_TOKEN" in messages["slack"]
    assert "Check DQ_SMTP_URL" in messages["email"]
    assert not any(secret in finished.stdout + finished.stderr for secret in (TOKEN, PASSWORD, "w1rd"))


def test_an_undelivered_message_is_pointed_out(orders, web, send_to):
    send_to(web.variables("pager"))
    orders.monitor("orders", time_filter="at", rules=[{"metric": "row_count", "min": 9}])
    orders.run(start=day(2), end=day(3))
    web.errors["pager"] = [(503, "down", {})]
    dq_dagster.notify(**orders.options())
    assert checks(orders)["history"][1] == (
        "warn",
        "A message for webhook is waiting: HTTP 503 down. `dq notify` tries again.",
    )
