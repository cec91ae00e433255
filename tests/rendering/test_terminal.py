"""What a daily run prints."""

import re

import dq_dagster
from dq_dagster.model.story import AlsoMoved
from dq_dagster.rendering.terminal import as_plain_text, run_summary
from tests.support.alerts import notify, ruled, run
from tests.support.site import H, day


def printed(site, offset):
    return as_plain_text(run_summary(site.run(as_of=day(offset))))


def dated_lines(text):
    return re.findall(r"(?m)^  (\w{3} \d+ \w{3}) 2026 ", text)


def test_a_daily_run_tells_what_is_new_and_sums_up_the_rest(duck):
    duck.daily("t", [*H, 10, 100, 100, 20, 100, 100, 100, 100, 100, 100, 40, 100, 400, 400])
    rules = [{"metric": "row_count", "min": 50, "max": 200}]
    duck.monitor("t", time_filter="at", rules=rules, anomaly_detector={"name": "z_score", "min_change": 1000})
    days = {offset: printed(duck, offset) for offset in range(29, 33)}
    dq_dagster.resolve_incidents("t", **duck.options())
    days |= {offset: printed(duck, offset) for offset in range(33, 43)}

    assert [dated_lines(days[offset]) for offset in (29, 32, 42)] == [
        ["Mon 2 Feb"],
        ["Thu 5 Feb"],
        ["Sun 15 Feb"],
    ]
    assert "2 Feb and 12 Feb are still short." in days[42]
    assert "Still open from earlier runs: 1 problem." in days[42]
    # It was resolved.
    assert not [offset for offset in range(33, 43) if re.search(r"\b5 Feb", days[offset])]


def test_an_anomaly_is_not_told_beside_a_broken_rule_that_says_the_same(duck):
    duck.daily("t", [*H, 100])
    duck.sql(f"""update t set country = null, amount = 99 where "at"::date = '{day(28)}'""")
    duck.monitor("t", time_filter="at", rules=[{"metric": "nulls_count", "column": "country", "max": 0}])

    text = printed(duck, 29)

    assert (text.count("country is null"), text.count("amount averages")) == (1, 1)
    assert "the rule is at most 0" in text


def test_long_segment_values_are_counted_and_not_listed():
    def also(*values):
        return AlsoMoved(segment_count=len(values), segments=tuple({"store": value} for value in values)).text

    assert also("a", "b") == "also for store = a and store = b"
    assert also(*(f"{n}4da3b7f-bbce-2345-d777-2b0674a318d5" for n in range(4))) == "also for 4 segments"


def test_a_steady_average_has_a_band_around_it(duck):
    duck.daily("t", [100] * 40)
    duck.sql(f"update t set amount = case when \"at\"::date = '{day(39)}' then 99 else 2 * id + 0.5 end")
    duck.monitor("t", time_filter="at", columns=["amount"])

    [finding] = [found for found in duck.run_day(39).findings if found.metric == "avg"]
    assert 30 < finding.expected_low < 49.5 < finding.expected_high < 70


def test_further_windows_are_told_in_words_and_under_the_first_ones_date(duck):
    ruled(duck, "t", [9, 1, 2, 3, 4])
    terminal = " ".join(as_plain_text(run_summary(run(duck, 0, 5))).split())
    [delivery] = notify(duck, dry_run=True).deliveries

    assert (
        "Tue 6 Jan 2026 1 row; the rule is at least 5 (likewise 3 more windows, up to Fri 9 Jan 2026)"
        in terminal
    )
    assert "Tue 6 Jan 2026 and 3 more windows: 1 row;" in delivery.message.text
    assert "(over)" not in delivery.message.text
