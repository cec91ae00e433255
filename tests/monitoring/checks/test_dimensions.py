import pytest

from tests.support.site import H, day

NZ = {"country": "NZ"}


def countries(site, days, **sizes):
    """`sizes` rows of each country on each of the days."""
    site.sql("create table if not exists t (ts timestamp, country text, n int)")
    for country, size in sizes.items():
        for offsets in ([at for at in days if at % 2], [at for at in days if not at % 2]):
            if offsets:
                site.sql(f"""
                    insert into t select d::timestamp, '{country}', n
                    from (values {", ".join(f"('{day(at)} 12:00')" for at in offsets)}) days(d),
                         generate_series(1, {size + offsets[0] % 2}) numbers(n)""")


@pytest.mark.parametrize("detector", ["auto", "z_score"])
def test_a_small_value_that_vanishes_fails_as_zero_rows(site, detector):
    countries(site, range(29), US=1000)
    countries(site, range(28), NZ=10)
    rules = [] if detector == "auto" else [{"metric": "row_count", "anomaly": {"min_change": 15}}]
    site.monitor(
        "t",
        time_filter="ts",
        dimensions=["country"],
        columns=[],
        anomaly_detector={"name": detector},
        rules=rules,
    )
    [finding] = site.run_day(28).findings

    assert (finding.dimension, finding.metric, finding.value) == (NZ, "row_count", 0)
    assert finding.message.startswith("country = NZ: 0 rows; ")
    assert site.values(28, NZ)[None, "row_count"] == 0


def test_a_new_value_is_learning(duck):
    countries(duck, range(29), US=1000)
    countries(duck, [28], NZ=1)
    duck.monitor("t", time_filter="ts", dimensions=["country"])
    [window] = duck.run_day(28).windows

    assert (window.status, window.notes) == ("pass", ("Still learning, and not judged: country = NZ.",))


def test_a_retired_value_stops_being_reported(duck):
    countries(duck, range(50), US=1000)
    countries(duck, range(28), NZ=10)
    duck.monitor("t", time_filter="ts", dimensions=["country"])

    assert [bool(window.findings) for window in duck.run_day(28, days=16).windows] == [True] * 14 + [
        False
    ] * 2


@pytest.mark.parametrize("days", [[20], [17, 20], [18, 19, 20]])
def test_nothing_is_said_of_the_absence_of_a_value_that_came_and_went(duck, days):
    countries(duck, range(40), US=1000)
    countries(duck, days, NZ=30)
    duck.monitor("t", time_filter="ts", dimensions=["country"], columns=[])
    windows = duck.run_day(21, days=19).windows

    assert {(window.status, window.notes) for window in windows} == {("pass", ())}


def test_a_silent_value_breaks_a_rule_on_its_freshness(duck):
    countries(duck, range(10), US=10)
    countries(duck, range(7), NZ=10)
    rules = [{"metric": "freshness", "max": 86400, "per_dimension": True}]
    duck.monitor("t", time_filter="ts", dimensions=["country"], rules=rules)
    table = duck.run_day(9)

    assert table.status == "fail"
    assert [f.message for f in table.findings] == [
        "country = NZ: the newest row is 3.5 days old; the rule is at most 24 hours"
    ]


def test_a_silent_value_that_has_been_retired_has_not_come_to_keep_its_rule(duck):
    countries(duck, range(30), US=10)
    countries(duck, [*range(7), 29], NZ=10)
    rules = [{"metric": "freshness", "max": 86400, "per_dimension": True}]
    rules += [{"metric": metric, "anomaly": False} for metric in ("row_count", "freshness")]
    duck.monitor("t", time_filter="ts", dimensions=["country"], rules=rules)
    statuses = [duck.run(as_of=day(today)).tables[0].status for today in (10, 28, 29, 30)]

    assert statuses == ["fail", "fail", "fail", "pass"]


@pytest.mark.parametrize(("cap", "status"), [(3, "pass"), (1, "skipped")])
def test_a_rule_for_each_value_has_not_passed_if_the_cap_left_some_out(duck, cap, status):
    countries(duck, range(3), US=100, DE=50)
    countries(duck, range(2), NZ=10)
    rules = [{"metric": "avg", "column": "n", "min": 1, "per_dimension": True}]
    duck.monitor("t", time_filter="ts", dimensions=["country"], max_dimension_values=cap, rules=rules)

    assert duck.run_day(2).windows[0].rules.status == status


def test_a_lasting_change_in_one_value_is_held_from_run_to_run(duck):
    countries(duck, range(34), US=1000)
    countries(duck, range(28), NZ=30)
    countries(duck, range(28, 34), NZ=120)
    duck.monitor("t", time_filter="ts", dimensions=["country"], columns=[])
    duck.run_day(28, days=5)
    [finding] = duck.run_day(33).windows[-1].findings

    assert (finding.dimension, finding.lasting_since.date()) == (NZ, day(28))


def test_values_are_capped_largest_first_and_the_result_says_so(site):
    site.sql(f"""create table t as select timestamp '{day(0)}' as ts, greatest(n, 50) as shop
                 from generate_series(1, 20049) numbers(n)""")
    site.monitor("t", time_filter="ts", dimensions=["shop"])
    [window] = site.run_day(0).windows
    counts = [(item.dimension, item.value) for item in site.metrics() if item.metric == "row_count"]

    assert counts[:2] == [(None, 20049), ({"shop": "50"}, 50)]
    assert len(counts) == 101
    assert "capped at the 100 largest" in window.notes[0]
    assert "19,900 more" in window.notes[0]


def test_a_large_value_that_drops_below_the_cap_is_still_measured(site):
    countries(site, range(29), A=20, B=30, C=40, D=10)
    countries(site, range(28), NZ=500)
    countries(site, [28], NZ=3)
    site.monitor("t", time_filter="ts", dimensions=["country"], max_dimension_values=3, columns=[])
    findings = [finding for finding in site.run_day(28).findings if finding.dimension]

    assert [(finding.dimension, finding.value) for finding in findings] == [(NZ, 3)]


def test_several_columns_null_values_and_metrics_of_groups(site):
    rows = [
        (day(0), "NZ", True, 1),
        (day(0), "NZ", True, 1),
        (day(0), None, False, 2),
        (day(1), "NZ", True, 3),
    ]
    site.table("t", "ts date, country text, paid boolean, n int", rows)
    extras = {"table": ["distinct_table_rows"], "column": {"country": ["duplicate_rows"]}}
    site.monitor("t", time_filter="ts", dimensions=["country", "paid"], metrics=extras)
    site.run_day(0, days=2)

    def measured(dimension):
        values = site.values(0, dimension)
        return [
            values[key]
            for key in (("n", "max"), (None, "distinct_table_rows"), ("country", "duplicate_rows"))
        ]

    assert measured(None) == [2, 2, 2]
    assert measured({"country": "NZ", "paid": "true"}) == [1, 1, 2]
    assert measured({"country": None, "paid": "false"}) == [2, 1, 0]


def test_a_rule_holds_the_total_unless_it_is_per_dimension(site):
    countries(site, [0], US=100, NZ=2)
    rules = [{"metric": "row_count", "min": 50}, {"metric": "row_count", "min": 5, "per_dimension": True}]
    site.monitor("t", dimensions=["country"], rules=rules)

    assert [(finding.dimension, finding.expected_low) for finding in site.run().findings] == [(NZ, 5)]


def test_dimensions_added_later_are_judged_at_once(duck):
    duck.daily("t", [*H, 100])
    duck.sql(f"""update t set country = 'NZ' where id < 5 and "at" < '{day(28)}'""")
    duck.monitor("t", time_filter="at")
    assert duck.run_day(27).status == "pass"

    duck.monitor("t", time_filter="at", dimensions=["country"])
    assert NZ in [finding.dimension for finding in duck.run_day(28).findings]
