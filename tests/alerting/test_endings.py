"""An incident ends for a true reason, and its message says which."""

import json
import shlex

import pytest

import dq_dagster
from dq_dagster import SettingsError
from tests.support.alerts import failed_test, incidents, notify, ruled, run
from tests.support.services import words
from tests.support.site import H, day


@pytest.fixture
def live(duck, pager, web):
    """Loads one day after another into a table with four steady weeks, and returns the titles that were sent."""
    duck.daily("t", H)
    duck.monitor("t", time_filter="at", blocking=True)
    duck.today = len(H)

    def load_and_run(*counts, factor=1):
        before = len(web.pages)
        for count in counts:
            duck.daily("t", [count], first=duck.today)
            duck.sql(f"""update t set amount = amount * {factor} where "at" >= '{day(duck.today)}'""")
            duck.today += 1
            duck.last_result = duck.run(as_of=day(duck.today))
            pager()
        return [page["title"].removeprefix("[dev] ") for page in web.pages[before:]]

    return load_and_run


ALERT, REMINDER = "t needs attention", "is the lasting change in t expected?"
MOVED_ON = "new loads of t are fine, but earlier ones are not"


def endings(site):
    return [incident.ended_as for incident in incidents(site, resolved=True)]


def expect(site, wanted="t", **options):
    dq_dagster.expect_incidents(wanted, by="ana", **site.options(), **options)
    return [delivery.message.text for delivery in notify(site).deliveries]


def test_half_a_day_that_never_arrives_moves_on_and_recovers_when_it_does_arrive(duck, live, web):
    assert live(50, 100) == [ALERT, MOVED_ON]
    [news] = web.pages[-1]["incidents"]
    assert (news["ended_as"], news["resolution"]) == ("moved_on", "new loads are fine; 2 Feb is still short")
    assert news["still_wrong"] == [{"start": "2026-02-02T00:00:00+00:00", "end": "2026-02-03T00:00:00+00:00"}]

    duck.sql(f"""delete from t where "at"::date = '{day(28)}'""")
    duck.daily("t", [100], first=28)
    assert (live(100), endings(duck)) == (["t recovered"], ["mended"])


@pytest.mark.parametrize("is_acknowledged", [False, True])
def test_a_price_that_stays_100_times_too_large_stays_open_until_it_is_mended(duck, live, is_acknowledged):
    assert live(100, factor=100) == [ALERT]
    if is_acknowledged:
        dq_dagster.acknowledge_incidents("t", **duck.options())
    assert live(*[100] * 7, factor=100) == ([] if is_acknowledged else [REMINDER])
    assert (endings(duck), duck.last_result.exit_code("warn")) == ([None], 1)

    duck.sql("update t set amount = amount / 100 where amount > 100")
    assert (live(100), endings(duck)) == (["t recovered"], ["mended"])


def test_an_acknowledged_incident_stays_open_while_its_day_is_wrong(duck, live):
    live(50)
    dq_dagster.acknowledge_incidents("t", **duck.options())

    assert (live(100, 100), endings(duck)) == ([], [None])
    assert "New loads are fine; 2 Feb is still short." in duck.dq("incidents").stdout


def test_a_loss_after_a_doubling_is_found_once_the_doubling_is_expected_and_that_can_be_undone(
    duck, live, pager
):
    assert live(*[200] * 6, 100) == [ALERT, REMINDER]

    [text] = expect(duck, note="Spain opened")
    assert "ana marked it expected: Spain opened." in text
    assert "a fall back will be reported" in text
    [found] = [f for f in duck.run(as_of=day(35)).findings if f.metric == "row_count"]
    assert (found.window_start.date(), found.value, pager()) == (day(34), 100, [[("t", "opened")]])
    assert live(200, 200) == [MOVED_ON]

    dq_dagster.reopen_incidents(1, **duck.options())
    assert pager() == [[("t", "reopened")]]
    assert "t recovered" not in live(200)
    assert (endings(duck)[0], duck.last_result.exit_code("warn")) == (None, 1)


def test_a_fault_that_has_moved_on_is_expected_only_by_a_second_command(duck, live):
    live(*[200] * 4, 20, 200)
    [message] = expect(duck)
    assert "Besides, 6 Feb is still short." in message
    assert "20 rows" not in message

    expect(duck)
    assert [incident.still_wrong for incident in incidents(duck, resolved=True)] == [[]]


def test_an_open_incident_is_mended_however_old_its_day_is(duck, live):
    live(100, factor=100)
    dq_dagster.acknowledge_incidents("t", **duck.options())
    duck.daily("t", [100] * 40, first=duck.today)
    duck.today += 40
    assert live(100) == []

    duck.sql("update t set amount = amount / 100 where amount > 100")
    assert live(100) == ["t recovered"]


def test_another_filter_does_not_close_a_lasting_change_that_goes_on(duck, live):
    live(*[100] * 4, factor=100)
    duck.monitor("t", time_filter="at", blocking=True, where="id >= 0")

    assert (live(100, 100, 100, factor=100), endings(duck)) == ([], [None])
    assert duck.last_result.exit_code("error") == 1


def test_a_further_fault_is_not_excused_with_the_lasting_change(duck, live):
    assert live(*[200] * 6, 20) == [ALERT, REMINDER, ALERT]
    expect(duck)

    assert endings(duck) == ["expected", None]
    assert live(200) == [MOVED_ON]
    assert incidents(duck, resolved=True)[1].resolution == "new loads are fine; 8 Feb is still short"


@pytest.mark.parametrize(
    ("counts", "options"), [([300, 100], {}), ([300], {}), ([300] * 3, {"one_off": True})]
)
def test_a_one_off_that_is_expected_teaches_nothing(duck, live, counts, options):
    live(*counts)
    expect(duck, **options)

    assert (live(100, 100), duck.last_result.findings) == ([], ())
    assert (live(300), endings(duck)) == ([ALERT], ["expected", None])


def test_resolving_a_lasting_change_claims_no_recovery_and_points_to_expected(duck, live, web):
    live(*[200] * 4)
    printed = duck.dq("incidents", "resolve", "t").stdout
    [delivery] = notify(duck).deliveries
    for text in (printed, delivery.message.text):
        assert ("dq incidents expected 1" in text, "recover" in text.lower()) == (True, False)
    assert (live(200), endings(duck)) == ([ALERT], ["closed", None])

    expect(duck, 1)
    assert (live(200), endings(duck)) == ([], ["expected", "expected"])


def test_reopening_joins_the_tables_open_incident(duck, pager):
    ruled(duck, "t", [1, 1])
    run(duck, 0)
    expect(duck)
    run(duck, 1)
    with pytest.raises(SettingsError, match=r"Incident 2 of t is open\. Only `expected` and `resolve` can"):
        dq_dagster.reopen_incidents(2, **duck.options())
    [joined] = dq_dagster.reopen_incidents("t", **duck.options())

    assert (joined.id, len(joined.still_wrong), endings(duck)) == (2, 2, ["closed", None])


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [
        ("orders", r"Incident 1 of orders has ended \(.+\). This works only on an open incident."),
        ("order", "No table named 'order' has an incident. Did you mean 'orders'?"),
        (7, "There is no incident 7. `dq incidents --all` lists"),
    ],
)
def test_an_incident_that_cannot_be_acted_on_says_why(duck, wanted, complaint):
    ruled(duck, "orders", [1])
    run(duck, 0)
    dq_dagster.resolve_incidents(1, **duck.options())

    with pytest.raises(SettingsError, match=complaint):
        dq_dagster.acknowledge_incidents(wanted, **duck.options())


def test_an_action_names_the_related_incidents_that_it_leaves_open(duck):
    for name, parents in {"raw": (), "orders": ["raw"], "apart": ()}.items():
        ruled(duck, name, [1], after=parents)
    run(duck, 0)
    muted = duck.dq("incidents", "mute", "raw", "--until", "2 days").stdout
    expected = duck.dq("incidents", "expected", "raw").stdout

    for printed in (muted, expected):
        assert ("orders is built from raw, and its own incident" in printed, "apart" in printed) == (
            True,
            False,
        )


def test_every_alert_ends_with_commands_that_can_be_pasted(duck, web, mailbox, send_to):
    ruled(duck, "t", [1], owners=["a@x.io"])
    send_to(web.variables("hook", "pager"), mailbox.variables())
    run(duck, 0, target="prod")
    notify(duck, target="prod")

    [page], [post], [mail] = web.pages, web.hook, mailbox.mails
    commands = page["incidents"][0]["commands"]
    for text in (page["text"], words(post).rstrip("`"), mail.get_body("plain").get_content().strip()):
        assert text.endswith(commands[-1])
    assert "dq incidents ack 1 --target prod" in mail.get_body("html").get_content()
    listed = [json.loads(duck.dq(*shlex.split(command)[1:], "--json").stdout)[0] for command in commands]
    assert [each["ended_as"] or each["status"] for each in listed] == ["acknowledged", "muted", "expected"]


def test_a_table_that_left_or_is_not_monitored_is_closed_and_says_why(duck, pager, web):
    for name in ("gone", "off", "last"):
        ruled(duck, name, [1])
    run(duck, 0, run_results=failed_test(duck, "off", day(1)))
    run(duck, 0, select="last", vars={"dq:select": ["last"]})
    assert endings(duck) == [None] * 3
    pager()

    del duck.nodes["model.shop.gone"]
    duck.monitor("off", monitored=False)
    run(duck, 0)
    assert [finding.kind for finding in incidents(duck, select="off")[0].findings] == ["test"]
    del duck.nodes["test.shop.small_off"]
    duck.monitor("last", monitored=False)
    with pytest.raises(SettingsError, match="No table is monitored"):
        run(duck, 0)
    pager()

    assert {
        i["table"]: (i["ended_as"], i["resolution"]) for page in web.pages[1:] for i in page["incidents"]
    } == {
        "gone": ("closed", "the table has left the dbt project"),
        "off": ("closed", "the dbt test that failed has left the project"),
        "last": ("closed", "the table is no longer monitored"),
    }


def test_a_column_that_is_renamed_back_is_no_new_problem(duck, live):
    live(100)
    duck.sql("alter table t rename country to land")
    assert live(100, 100) == [ALERT]

    duck.sql("alter table t rename land to country")
    assert (live(100, 100), endings(duck)) == ([], ["mended"])


def test_an_incidents_key_does_not_repeat_in_a_new_history(duck, pager, web, tmp_path):
    ruled(duck, "t", [1, 9])
    for store in (f"sqlite:///{tmp_path}/{name}.db" for name in "ab"):
        for offset in range(2):
            run(duck, offset, store=store)
            pager(store=store)

    news = [page["incidents"][0] for page in web.pages]
    assert [each["id"] for each in news] == [1] * 4
    assert news[0]["key"] == news[1]["key"] != news[2]["key"] == news[3]["key"]


def test_a_column_that_becomes_private_is_in_no_waiting_alert_ending_or_list(duck, pager, web):
    rules = [{"metric": "max", "column": "amount", "max": 100}]
    ruled(duck, "t", [9], rules=rules)
    duck.sql("update t set amount = 987")
    run(duck, 0)
    web.errors["pager"] = [(503, "", {})]
    assert "987" in notify(duck).deliveries[0].message.text

    duck.monitor("t", time_filter="at", private_columns=["amount"])
    listed = [*incidents(duck), *dq_dagster.resolve_incidents("t", **duck.options())]
    assert pager() == [[("t", "opened")], [("t", "resolved")]]
    shown = [page["text"] for page in web.pages] + [
        str(f["value"]) for page in web.pages for f in page["incidents"][0]["findings"]
    ]
    assert "987" not in " ".join([*shown, *(finding.message for each in listed for finding in each.findings)])
