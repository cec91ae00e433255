"""Who is told."""

import json

import pytest

from dq_dagster import SettingsError
from tests.support.alerts import incidents, notify, ruled, run
from tests.support.services import slack_error, words

TEAMS = {
    "data": [{"type": "slack", "identifier": "S1", "name": "Data"}],
    "finance": [
        {"type": "slack", "identifier": "U7"},
        {"type": "email", "identifier": "finance@example.com"},
        {"type": "slack_channel", "identifier": "#finance"},
    ],
    "nobody": [],
}


def owners_of(site, **manifest):
    options = site.options()
    options["manifest"].write_text(json.dumps({**json.loads(options["manifest"].read_text()), **manifest}))
    site.options = lambda: options
    run(site, 0)
    return {i.subject.name: [member.identifier for member in i.subject.owners] for i in incidents(site)}


def test_mentions_notify(duck, web, send_to):
    duck.configure(vars={"re_data:owners_config": TEAMS})
    ruled(duck, "t", [1], owners=["a@x.io", "team:data", "b@x.io"])
    web.members["a@x.io"] = "U1"
    send_to(web.variables("bot"))
    run(duck, 0)
    notify(duck)

    [post] = web.posts
    heading = post["blocks"][1]["text"]
    assert (heading["type"], "attachments" in post) == ("mrkdwn", False)
    assert heading["text"].endswith("<@U1> <!subteam^S1> `b@x.io`")
    assert "<@U1> <!subteam^S1>" in post["text"]


def test_a_lookup_that_fails_does_not_stop_the_alert(duck, web, send_to, caplog):
    ruled(duck, "t", [1], owners=["a@x.io"])
    web.errors["lookup"] = [slack_error("missing_scope")]
    send_to(web.variables("bot"))
    run(duck, 0)

    assert notify(duck).failures == []
    assert "a@x.io" in words(web.posts[0])
    assert "users:read.email" in caplog.text


def test_where_owners_come_from(duck):
    duck.configure(vars={"dq:owners_config": TEAMS, "dq:default_owners": ["data"]})
    ruled(duck, "ours", [1], owners=["finance", "Finance@example.com"], node={"meta": {"owner": "a@x.io"}})
    ruled(duck, "meta", [1], node={"meta": {"owner": "a@x.io"}})
    ruled(duck, "dagster", [1], node={"meta": {"dagster": {"owners": ["team:data", "b@x.io"]}}})
    ruled(duck, "grouped", [1], node={"group": "sales"})
    ruled(duck, "by_group_name", [1], node={"group": "data"})
    ruled(duck, "unreachable", [1], node={"meta": {"owner": "The analysts"}})
    ruled(duck, "unowned", [1])
    groups = {
        "group.shop.sales": {"name": "sales", "owner": {"name": "Sales", "email": ["a@x.io", "b@x.io"]}},
        "group.shop.data": {"name": "data", "owner": {"name": "Platform", "email": "c@x.io"}},
    }

    assert owners_of(duck, groups=groups) == {
        "ours": ["U7", "finance@example.com", "#finance"],
        "meta": ["a@x.io"],
        "dagster": ["S1", "b@x.io"],
        "grouped": ["a@x.io", "b@x.io"],
        "by_group_name": ["c@x.io", "S1"],
        "unreachable": ["The analysts", "S1"],
        "unowned": ["S1"],
    }


@pytest.mark.parametrize(
    ("name", "hint"), [("finanse", "Did you mean 'finance'"), ("nobody", "has no members")]
)
def test_an_owner_who_is_nobody_fails_that_table_and_the_default_owners_hear_of_it(duck, name, hint):
    duck.configure(vars={"dq:owners_config": TEAMS, "dq:default_owners": ["data"]})
    ruled(duck, "a", [9], owners=[name])
    ruled(duck, "b", [9])
    a, b = run(duck, 0).tables

    assert (a.status, b.status) == ("error", "learning")
    assert hint in a.reason
    assert incidents(duck)[0].subject.owners[-1].identifier == "S1"


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"dq:default_owners": "ghost"}, "default_owners: unknown owner 'ghost'"),
        ({"dq:owners_config": {"a": ["U1"]}}, r"owners_config.a\[0\]: a member is written like"),
        ({"dq:owners_config": {"a": [{"type": "slak", "identifier": "U1"}]}}, "Did you mean 'slack'"),
        ({"dq:owners_config": {"a": [{"type": "slack", "identifier": "@data"}]}}, "A name notifies nobody"),
        ({"dq:owners_config": {"a": [{"type": "email", "identifier": "a@x.io\nBcc: b"}]}}, "not an email"),
    ],
)
def test_wrong_owner_vars_are_refused(duck, variables, problem):
    ruled(duck, "t", [9])

    with pytest.raises(SettingsError, match=problem):
        run(duck, 0, vars=variables)


def test_each_owner_gets_one_message_with_their_own_tables(duck, web, mailbox, send_to):
    duck.configure(vars={"dq:owners_config": TEAMS})
    ruled(duck, "orders", [1], owners=["a@x.io", "b@x.io"])
    ruled(duck, "items", [1], owners=["a@x.io"])
    ruled(duck, "payments", [1], owners=["finance"], after=["orders"])
    send_to(web.variables("bot"), mailbox.variables())
    run(duck, 0)
    notify(duck)

    assert {mail["To"]: mail["Subject"] for mail in mailbox.mails} == {
        "a@x.io": "[dev] items and orders need attention",
        "b@x.io": "[dev] orders needs attention",
        "finance@example.com": "[dev] payments needs attention",
    }
    channels = {post["channel"]: words(post) for post in web.posts}
    assert (len(web.posts), "payments" in channels["#data"]) == (2, False)
    assert "Probably follows from orders." in channels["#finance"]


def test_an_alert_with_nobody_to_mail_fails_visibly_and_waits_for_somebody(duck, mailbox, send_to):
    ruled(duck, "t", [1])
    send_to(mailbox.variables())
    notify(duck)
    run(duck, 0)
    assert "nobody to mail about t" in notify(duck).failures[0]

    send_to(DQ_MAIL_TO="a@x.io, b@x.io")
    assert (notify(duck).failures, mailbox.recipients) == ([], ["a@x.io", "b@x.io"])
