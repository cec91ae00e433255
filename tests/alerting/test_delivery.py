"""Getting messages out: failures, limits, locks and secrets."""

import logging
import subprocess
import sys
import threading
from datetime import datetime, timedelta, timezone

import pytest

import dq_dagster
from dq_dagster.alerting import delivery
from dq_dagster.alerting.destinations import slack
from dq_dagster.alerting.destinations.settings import AlertSettings
from dq_dagster.alerting.notifying import drain
from dq_dagster.project.context import RunContext
from tests.support.alerts import AT_LEAST_FIVE, notify, ruled, run
from tests.support.services import (
    HOOK_KEY,
    PAGER_KEY,
    PASSWORD,
    TOKEN,
    free_port,
    mail_server,
    slack_error,
    words,
)
from tests.support.site import day

CHANNELS = {
    name: [{"type": "slack", "identifier": f"#{name}"}, {"type": "email", "identifier": f"{name}@x.io"}]
    for name in ("one", "two")
}


@pytest.fixture
def failing(duck):
    """A table whose first day fails and has been run, and whose second passes."""
    duck.configure(vars={"dq:owners_config": CHANNELS})
    ruled(duck, "t", [1, 9], owners=["one", "two"])
    run(duck, 0)
    return duck


def states(result):
    return [item.state for item in result.deliveries]


def test_a_dead_channel_holds_up_no_other(failing, web, mailbox, send_to):
    send_to(web.variables("hook", "bot", "pager"), mailbox.variables())
    web.errors = {"hook": [(410, "channel_is_archived", {})] * 9, "#one": [slack_error("not_in_channel")] * 9}
    mailbox.refused["one@x.io"] = "550 No such user"

    for _ in range(2):
        assert notify(failing).failures == [
            "slack_webhook: HTTP 410 channel_is_archived.",
            "slack:#one: Slack answered not_in_channel. Invite the bot to the channel.",
            "email:one@x.io: the address was refused: 550 No such user.",
        ]
    assert ([post["channel"] for post in web.posts], mailbox.recipients) == (["#two"], ["two@x.io"])
    assert len(web.pages) == 1

    web.errors.clear()
    assert states(dq_dagster.discard_messages("email:one@x.io", **failing.options())) == ["discarded"]
    assert (notify(failing).failures, len(web.hook), len(web.posts)) == ([], 1, 2)


def test_what_is_stuck_at_a_misspelt_address_follows_its_correction(duck, web, mailbox, send_to):
    ruled(duck, "t", [1, 9], owners=["a@x.io", "bb@x.io"])
    send_to(web.variables("bot"), mailbox.variables(), DQ_SLACK_CHANNEL="#dta")
    web.errors["#dta"], mailbox.refused["bb@x.io"] = (
        [slack_error("channel_not_found")] * 9,
        "550 No such user",
    )
    run(duck, 0)
    assert len(notify(duck).failures) == 2

    send_to(DQ_SLACK_CHANNEL="#data")
    duck.monitor("t", time_filter="at", rules=[AT_LEAST_FIVE], owners=["a@x.io", "b@x.io"])
    for offset in range(2):
        run(duck, offset)
        assert notify(duck).failures == []
    assert [post["channel"] for post in web.posts] == ["#data"] * 2
    assert mailbox.recipients == ["a@x.io"] * 2 + ["b@x.io"] * 2


def test_a_server_error_is_visible_and_the_recovery_does_not_overtake_the_alert(failing, web, send_to):
    send_to(web.variables("hook"))
    web.errors["hook"] = [(500, "rollup_error", {}), (400, "invalid_payload", {})]
    assert notify(failing).exit_code() == 2
    run(failing, 1)

    assert [states(notify(failing)) for _ in range(3)] == [["failed", "waiting"], ["sent", "sent"], []]
    assert ["New loads are fine" in words(message) for message in web.hook] == [False, True]


def test_a_message_that_is_refused_does_not_block_news_of_other_tables(duck, pager, web):
    for name in "ab":
        ruled(duck, name, [1])
        run(duck, 0, select=name)
    web.errors["pager"] = [(422, "", {})]

    assert states(notify(duck)) == ["failed", "sent"]
    assert pager() == [[("a", "opened")]]


@pytest.mark.parametrize(("kind", "target"), [("hook", "hook"), ("bot", "#one"), ("pager", "pager")])
def test_a_rate_limit_is_waited_out_across_drains(failing, web, send_to, monkeypatch, kind, target):
    send_to(web.variables(kind))
    web.errors[target] = [(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "600"})]
    notify(failing)
    asked = []
    web.on_request = asked.append

    assert "asked to wait" in notify(failing).failures[0]
    assert asked == []
    monkeypatch.setattr(delivery, "now", lambda: datetime.now(timezone.utc) + timedelta(seconds=602))
    assert states(notify(failing)) == ["sent"]


def test_messages_to_one_channel_keep_to_slacks_rate(failing, web, send_to, monkeypatch):
    monkeypatch.setattr(slack, "SECONDS_BETWEEN_MESSAGES", 1.0)
    web.seconds_between_messages = 1.0
    send_to(web.variables("hook"))
    web.errors["hook"] = [(503, "", {})]
    notify(failing)
    run(failing, 1)

    assert states(notify(failing)) == ["sent", "sent"]


def test_a_slow_destination_holds_up_no_other(failing, web, send_to):
    send_to(web.variables("hook", "pager"))
    both_asked = threading.Barrier(2, timeout=60)
    web.on_request = lambda target: both_asked.wait() < 0

    assert states(notify(failing)) == ["sent", "sent"]


def test_a_drain_with_a_time_limit_does_not_wait_for_a_destination_that_hangs(failing, web, send_to):
    send_to(web.variables("hook"))
    released = threading.Event()
    web.on_request = lambda target: not released.wait(60)
    result = drain(RunContext.of(**failing.options()), AlertSettings(), seconds=1)

    assert (states(result), web.hook) == (["waiting"], [])
    released.set()


def test_no_message_is_started_once_the_time_is_up(failing, web, send_to):
    send_to(web.variables("pager"))

    assert states(drain(RunContext.of(**failing.options()), AlertSettings(), seconds=0)) == ["waiting"]
    assert web.pages == []


def test_the_recovery_goes_in_the_alerts_thread_and_calls_nobody(duck, web, send_to):
    ruled(duck, "t", [1, 9], owners=["a@x.io"])
    ruled(duck, "u", [9, 1])
    web.members["a@x.io"] = "U1"
    send_to(web.variables("bot"))
    for offset in range(2):
        run(duck, offset)
        notify(duck)

    alert, other, recovery = web.posts
    assert (other.get("thread_ts"), recovery["thread_ts"]) == (None, alert["ts"])
    assert ("<@U1>" in words(alert), "<@U1>" in words(recovery)) == (True, False)


def test_two_drains_at_once_send_once(duck, web, send_to, store_url, monkeypatch):
    # The first drain waits for its answer while a whole process starts and ends.
    monkeypatch.setattr("dq_dagster.alerting.destinations.webhook.REQUEST_SECONDS", 300)
    ruled(duck, "t", [1])
    run(duck, 0, store=store_url)
    send_to(web.variables("pager"))
    during = []
    web.on_request = lambda target: during.append(duck.dq("notify", "--store", store_url))

    assert states(notify(duck, store=store_url)) == ["sent"]
    assert ([other.returncode for other in during], len(web.pages)) == ([0], 1)


def test_a_drain_during_a_run_waits_for_its_other_tables(duck, pager, store_url):
    for name in "abc":
        ruled(duck, name, [1])
    during = [pager(store=store_url)]
    run(duck, 0, store=store_url, threads=1, progress=lambda *_: during.append(pager(store=store_url)))

    assert during == [[]] * 4
    assert pager(store=store_url) == [[(name, "opened") for name in "abc"]]


def test_what_a_killed_run_found_is_sent(duck, pager, store_url):
    ruled(duck, "t", [1])
    pager(store=store_url)
    options = {name: str(value) for name, value in duck.options().items()}
    options |= {"store": store_url, "start": str(day(0)), "end": str(day(1))}
    script = f"import os, dq_dagster; dq_dagster.monitor(**{options!r}, progress=lambda *_: os.kill(os.getpid(), 9))"

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert pager(store=store_url) == [[("t", "opened")]]


def test_a_dry_run_changes_nothing(failing, web, send_to, store_url):
    run(failing, 0, store=store_url)
    send_to(web.variables("pager"))
    previews = [states(notify(failing, dry_run=True, store=store_url)) for _ in range(2)]
    assert (previews, web.pages) == ([["previewed"]] * 2, [])

    run(failing, 1, store=store_url)
    assert states(notify(failing, store=store_url)) == []


def test_a_branch_deployment_is_silent_unless_asked(duck, web, send_to):
    ruled(duck, "t", [1])
    branch = {"DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT": "1", "DAGSTER_CLOUD_DEPLOYMENT_NAME": "pr-7"}
    send_to(web.variables("pager"), branch, DQ_STORE=f"sqlite:///{duck.folder}/history.db")
    run(duck, 0)
    assert ("branch deployment" in notify(duck).skipped, web.pages) == (True, [])

    send_to(DQ_ALERT_ON_BRANCHES="1")
    notify(duck)
    assert [page["environment"] for page in web.pages] == ["pr-7"]


@pytest.mark.parametrize("kind", ["hook", "pager"])
def test_a_redirect_is_no_delivery(failing, web, send_to, kind):
    send_to(web.variables(kind))
    web.errors[kind] = [(302, "", {"Location": f"{web.url}/login"})]

    assert [states(notify(failing)) for _ in range(2)] == [["failed"], ["sent"]]


def test_a_pager_gets_its_login_and_a_key_against_repeats(failing, web, send_to):
    send_to(DQ_WEBHOOK_URL=f"{web.url}/pager".replace("//", "//dq:a%40b@"))
    notify(failing)

    [page] = web.pages
    assert (page["headers"]["Authorization"], page["headers"]["Idempotency-Key"]) == (
        "Basic ZHE6YUBi",
        page["id"],
    )


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_needs_a_trusted_certificate_and_the_right_login(failing, send_to, tmp_path, security):
    with mail_server(tmp_path, security) as box:
        send_to(box.variables(), DQ_SMTP_URL=box.url.partition("?")[0])
        assert "certificate is not trusted" in notify(failing).failures[0]
        send_to(DQ_SMTP_URL=box.url.replace("w0rd", "wrong"))
        assert "535" in notify(failing).failures[0]
        send_to(box.variables())
        box.errors = ["451 Try again later"]
        assert [states(notify(failing)) for _ in range(2)] == [["failed", "sent"], ["sent"]]
        assert box.recipients == ["one@x.io", "two@x.io"]


def test_a_certificate_for_another_host_is_refused(failing, send_to, tmp_path):
    with mail_server(tmp_path, certified_name="mail.example.com") as box:
        send_to(box.variables())

        assert "mismatch" in notify(failing).failures[0]
        assert box.mails == []


@pytest.mark.parametrize("option", ["&tls=off", ""])
def test_mail_goes_without_tls_only_without_a_login(failing, send_to, tmp_path, option):
    with mail_server(tmp_path, "none") as box:
        send_to(box.variables())
        assert ("offers no STARTTLS" in notify(failing).failures[0], box.mails) == (True, [])
        send_to(DQ_SMTP_URL=f"{box.url}&tls=off")
        assert "takes no login" in notify(failing).failures[0]
        send_to(DQ_SMTP_URL=f"smtp://{box.url.partition('@')[2]}{option}")
        assert states(notify(failing)) == ["sent", "sent"]


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"DQ_SLACK_WEBHOOK_URL": f"services/{HOOK_KEY}"}, "DQ_SLACK_WEBHOOK_URL is not a URL"),
        ({"DQ_SLACK_TOKEN": TOKEN}, "needs DQ_SLACK_CHANNEL"),
        ({"DQ_SMTP_URL": f"smtp://dq:{HOOK_KEY}/x@127.0.0.1"}, "DQ_SMTP_URL is not a URL"),
        ({"DQ_SMTP_URL": "smtp://127.0.0.1"}, "needs DQ_MAIL_FROM"),
        ({"DQ_DAGSTER_URL": "dagster"}, "DQ_DAGSTER_URL is not a URL"),
    ],
)
def test_a_destination_that_is_set_wrongly_says_so_and_stops_no_other(
    failing, web, send_to, variables, problem
):
    send_to(web.variables("pager"), variables)
    [failure] = notify(failing).failures

    assert (problem in failure, HOOK_KEY in failure, len(web.pages)) == (True, False, 1)


def test_secrets_reach_no_error_log_or_row(failing, web, mailbox, send_to, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.CRITICAL, "mail.log")
    caplog.handler.setLevel(logging.DEBUG)
    send_to(web.variables("hook", "bot", "pager"), mailbox.variables())
    web.errors = {
        "hook": [(404, f"no_service at /services/T1/B1/{HOOK_KEY}", {})],
        "#one": [slack_error(f"bad {TOKEN}")],
        "pager": [(403, f"the key {PAGER_KEY} is wrong", {})],
    }
    mailbox.errors = [f"554 not with {PASSWORD}"]
    failures = notify(failing).failures
    send_to(DQ_SLACK_WEBHOOK_URL=f"http://127.0.0.1:{free_port()}/services/{HOOK_KEY}")
    failures += notify(failing).failures

    assert len(failures) == 5
    assert "could not be reached" in failures[-1]
    everything = f"{failures} {caplog.text} {(failing.folder / '.dq/history.db').read_bytes()}"
    assert [secret for secret in (HOOK_KEY, TOKEN, PAGER_KEY, PASSWORD) if secret in everything] == []


@pytest.mark.parametrize("answer", ["Please sign in", "<html>", {"ok": False, "error": "invalid_auth"}])
def test_a_200_that_is_not_slacks_ok_is_no_delivery(failing, web, send_to, answer):
    send_to(web.variables("hook"))
    web.errors["hook"] = [(200, answer, {})]

    assert [states(notify(failing)) for _ in range(2)] == [["failed"], ["sent"]]


@pytest.mark.parametrize(("longest_blocks", "has_blocks"), [(4000, True), (100, False)])
def test_an_alert_that_slack_refuses_as_too_long_goes_in_a_shorter_form(
    duck, web, send_to, longest_blocks, has_blocks
):
    duck.table("t", ", ".join(f"{'long_name_' * 20}{at} int" for at in range(10)), [[1] * 10])
    for name in "abcd":
        duck.monitor(
            name, node={"relation_name": "t"}, metrics_groups=[], rules=[{"metric": "max", "max": 0}]
        )
    send_to(web.variables("hook", "bot"))
    notify(duck)
    duck.run(exclude="d")
    duck.run(select="d")
    web.longest_blocks = longest_blocks

    assert states(notify(duck)) == ["sent"] * 4
    for large, later in (web.hook, web.posts):
        assert ("blocks" in large, "a and 2 more tables" in large["text"]) == (has_blocks, True)
        assert "dq incidents" in (words(large).splitlines()[-1] if has_blocks else large["text"])
        assert "d needs attention" in later["text"]
