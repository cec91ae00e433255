"""What a message says, and what it must not."""

import json
import re

from tests.support.alerts import AT_LEAST_FIVE, Z_SCORE, notify, ruled, run
from tests.support.services import words
from tests.support.site import H, day

TWO_RULES = [AT_LEAST_FIVE, {"metric": "max", "column": "amount", "max": 0}]


def test_one_fault_upstream_is_one_message_with_the_origin_first(duck, pager, web, send_to):
    ruled(duck, "z_raw", [1], rules=TWO_RULES)
    ruled(duck, "sound", [9], after=["z_raw"])
    ruled(duck, "m_orders", [1], rules=TWO_RULES, after=["sound"])
    ruled(duck, "a_report", [1], rules=TWO_RULES, after=["m_orders"])
    ruled(duck, "zz_apart", [1])
    options = duck.options()
    board = {"name": "board", "label": "Board pack", "depends_on": {"nodes": ["model.shop.a_report"]}}
    manifest = {**json.loads(options["manifest"].read_text()), "exposures": {"exposure.shop.board": board}}
    options["manifest"].write_text(json.dumps(manifest))
    duck.options = lambda: options
    send_to(web.variables("hook"))
    pager()
    run(duck, 0)

    assert pager() == [[(name, "opened") for name in ("z_raw", "m_orders", "a_report", "zz_apart")]]
    assert [i["probably_follows"] for i in web.pages[0]["incidents"]] == [None, "z_raw", "z_raw", None]
    [message] = web.hook
    text = words(message)
    assert re.findall(r"(?m)^(↳)? ?:\w+: \*`(\w+)`", text) == [
        ("", "z_raw"),
        ("↳", "m_orders"),
        ("↳", "a_report"),
        ("", "zz_apart"),
    ]
    assert (text.count("the rule is"), text.count("At risk: Board pack.")) == (7, 3)


def test_trouble_upstream_at_another_time_is_no_origin(duck, pager, web):
    ruled(duck, "raw", [1, 9, 9, 9, 9])
    ruled(duck, "orders", [9, 9, 9, 9, 1], after=["raw"])
    run(duck, 0, days=5)

    assert pager() == [[("orders", "opened"), ("raw", "past")]]
    assert "follows" not in web.pages[0]["text"]


def test_a_long_name_and_200_failures_fit_and_say_what_was_left_out(duck, web, send_to):
    duck.daily("t", [1])
    for at in range(100):
        node = {"name": f"{at:03}" + "<&😀" * 99, "relation_name": "t"}
        settings = {"time_filter": "at", "metrics_groups": [], "owners": [f"owner{at}@x.io"]}
        duck.monitor(f"t{at}", node=node, rules=TWO_RULES, anomaly_detector=Z_SCORE, **settings)
        web.members[f"owner{at}@x.io"] = f"U{at}"
    send_to(web.variables("hook", "bot"))

    assert len(run(duck, 0).findings) == 200
    assert notify(duck).failures == []
    for [message] in (web.hook, web.posts):
        text = words(message)
        left_out = re.search(r"Left out: \d+ more tables with (\d+) problems", text)
        cut_short = sum(map(int, re.findall(r"and (\d+) more problem", text)))
        assert text.count("the rule is") + cut_short + int(left_out[1]) == 200
        assert "owner99@x.io" in text or "<@U99>" in text


def test_200_failures_of_one_table_fit_and_are_counted(duck, web, send_to):
    duck.table("t", ", ".join(f'"{at}{"&" * 60}" int' for at in range(200)), [[1] * 200])
    duck.monitor("t", metrics_groups=[], rules=[{"metric": "max", "max": 0}])
    send_to(web.variables("hook"))
    duck.run()
    notify(duck)

    text = words(web.hook[0])
    assert text.count("the rule is") + int(re.search(r"and (\d+) more problems", text)[1]) == 200


def test_users_text_stays_text(duck, web, mailbox, send_to):
    label = "<!channel> *x* <img src=x>"
    duck.table("t", '"at" timestamp, country text', [(day(0), label)])
    name = "<@U9>`\r\nBcc: b@x.io =?utf-8?q?=0ABcc:_c@x.io?="
    rules = [{**AT_LEAST_FIVE, "per_dimension": True}]
    duck.monitor(
        "t", node={"name": name}, time_filter="at", dimensions="country", rules=rules, owners="a@x.io"
    )
    send_to(web.variables("hook"), mailbox.variables())
    run(duck, 0)
    assert notify(duck).failures == []

    [message], [mail] = web.hook, mailbox.mails
    assert "<" not in json.dumps(message)
    [finding] = [block["text"] for block in message["blocks"] if "*x*" in block["text"]["text"]]
    assert finding["type"] == "plain_text"
    assert (mail["Bcc"], "\n" in mail["Subject"]) == (None, False)
    assert "&lt;img src=x&gt;" in mail.get_body("html").get_content()
    assert label in mail.get_body("plain").get_content()


def test_a_mail_has_the_window_value_range_and_a_chart(duck, mailbox, send_to):
    duck.daily("t", [*H, 41])
    duck.monitor("t", time_filter="at", anomaly_detector=Z_SCORE, owners="a@x.io", time_zone="Europe/Oslo")
    send_to(mailbox.variables())
    run(duck, 28)
    notify(duck)

    [mail] = mailbox.mails
    page = mail.get_body("html").get_content()
    [chart] = [part for part in mail.walk() if part.get_content_type() == "image/png"]
    assert "Mon 2 Feb 2026: 41 rows; 97 to 103 are usual" in page
    assert f'src="cid:{chart["Content-ID"].strip("<>")}"' in page
    assert chart.get_content().startswith(b"\x89PNG")


def test_a_value_in_a_warehouses_error_reaches_no_message(site, web, send_to):
    site.table("t", "code text", [('O\'Hara "secret" 4111',)])
    site.monitor("t", metrics={"table": [{"total": {"sql": "sum(cast(code as int))"}}]})
    send_to(web.variables("pager"))
    assert site.run().exit_code() == 2
    notify(site)

    [page] = web.pages
    assert "could not be measured" in page["text"]
    assert not re.search("Hara|secret|4111", json.dumps(page["incidents"]) + page["text"])
