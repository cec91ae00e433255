import pytest

from tests.support.site import day

PAYLOADS = [
    '{"kind": "a", "n": 1.5, "ok": true, "geo": {"post code": "X1"}}',
    '{"kind": "a", "n": "4", "ok": false, "geo": {}}',
    '{"kind": null, "ok": true}',
]
STRUCTS = {"trino": "cast(row(city, row(lat)) as row(city varchar, geo row(lat double)))"}


def measured(site, table="t", **settings):
    site.monitor(table, time_filter="ts", metrics_groups=[], **settings)
    return site.run_day(0)


def limits(*series):
    return [{"metric": metric, "column": column, "max": 100} for column, metric in series]


def with_addresses(site):
    if site.mirror:
        rows = [(day(0), "Oslo", 59.5), (day(0), None, 1.5), (day(0), None, None)]
        site.table("flat", "ts timestamp, city text, lat float8", rows)
        address = STRUCTS.get(site.engine, "struct(city, struct(lat) as geo)")
        site.ask(f"create table main.t as select ts, {address} as address from main.flat")
        return
    if site.postgres:
        site.sql("create type geo as (lat float8); create type address as (city text, geo geo)")
    address = "address" if site.postgres else "struct(city text, geo struct(lat float8))"
    site.table("t", f"ts timestamp, address {address}, salary int")
    site.sql(f"""insert into t values
        ('{day(0)}', row('Oslo', row(59.5)), 10), ('{day(0)}', row(null, row(1.5)), 20), ('{day(0)}', null, 30)""")


@pytest.mark.parametrize("type_", ["json", "text"])
def test_fields_of_json_are_text_numbers_or_booleans_as_the_metric_needs(site, type_):
    site.table("t", f"ts timestamp, payload {type_}", [(day(0), payload) for payload in PAYLOADS])
    expected = {
        ("payload.kind", "nulls_count"): 1,
        ("payload.n", "sum"): 5.5,
        ("payload.ok", "count_true"): 2,
        ("payload.geo", "nulls_count"): 1,
        ('payload.geo."post code"', "max_length"): 2,
    }
    table = measured(site, rules=limits(*expected), dimensions=["payload.kind"])

    assert table.windows[0].rules.status == "pass", table.reason
    values = {(str(column).lower(), metric): value for (column, metric), value in site.values(0).items()}
    assert expected.items() <= values.items()
    counts = [m for m in site.metrics() if m.dimension and m.metric == "row_count"]
    assert {(*m.dimension.values(), m.value) for m in counts} == {("a", 2), (None, 1)}


def test_text_where_json_should_hold_a_number_breaks_a_bound(site):
    site.table("t", "ts timestamp, payload json", [(day(0), '{"n": 1}'), (day(0), '{"n": "lots"}')])
    [finding] = measured(site, rules=limits(("payload.n", "max"))).findings

    assert (finding.detail.type, finding.detail.rows) == ("not_finite", 1)


def test_fields_of_structs_are_found_at_any_depth_and_in_any_case(site):
    if site.engine in ("snowflake", "redshift"):
        pytest.skip("It keeps records as JSON, and has no structs.")
    with_addresses(site)
    rules = [
        {"metric": "nulls_count", "column": "Address.CITY", "max": 0},
        *limits(("address.geo.lat", "max")),
    ]
    [finding] = measured(site, rules=rules).findings

    assert finding.message == "address.city is null in 2 rows; the rule is at most 0"
    assert site.values(0)["address.geo.lat", "max"] == 59.5


def test_a_column_with_a_dot_in_its_name_wins(duck):
    duck.sql(f"""create table t as select timestamp '{day(0)}' as ts, {{'b': 1}} as a, 2 as "a.b" """)
    measured(duck, rules=limits(("a.b", "max")))

    assert duck.values(0)["a.b", "max"] == 2


def test_an_expression_is_a_dimension_or_the_subject_of_a_rule(site):
    site.table("t", "ts timestamp, n int", [(day(0), n) for n in (1, 2, 30)])
    size = "case when n > 9 then 'big' else 'small' end"
    rule = {"metric": "sum", "column": "n * 2", "max": 10, "per_dimension": True}
    [finding] = measured(site, dimensions=[size], rules=[rule]).findings

    assert (finding.dimension, finding.column, finding.value) == ({size: "big"}, "n * 2", 60)


@pytest.mark.parametrize(
    ("written", "error"),
    [
        ("address.cty", "address: unknown field 'cty'. Did you mean 'city'?"),
        ("adress.city", "unknown column 'adress'. Did you mean 'address'?"),
        ("salary.net", "salary is INTEGER, which has no field 'net'."),
        ("lower(salry)", "As an SQL expression it fails too"),
        ("(select max(salary) from t)", "may read only its own row"),
        ("ts, salary", "Write them as a list: [ts, salary]."),
    ],
)
def test_what_names_nothing_is_an_error(duck, written, error):
    with_addresses(duck)

    assert error in measured(duck, dimensions=[written]).reason


@pytest.mark.parametrize(
    ("private", "dimension", "is_allowed"),
    [
        ("salary", "address.city", True),
        ("salary", "upper(address.city)", True),
        ("salary", "extract(year from ts)", True),
        ("address", "address.city", False),
        ("address.geo", "upper(address.city)", False),
        ("salary", "salary > 15", False),
        ("salary", "to_json(t)", False),
        ("salary", "concat(ts, #3)", False),
    ],
)
def test_privacy_follows_the_columns_that_are_read(duck, private, dimension, is_allowed):
    with_addresses(duck)
    table = measured(duck, private_columns=[private], dimensions=[dimension])

    assert ("is private" in (table.reason or "")) != is_allowed
    assert any(metric.dimension for metric in duck.metrics()) == is_allowed


def test_stored_fields_are_hidden_once_their_column_is_private(duck):
    with_addresses(duck)
    measured(duck, dimensions=["upper(address.city)"], rules=limits(("address.geo.lat", "max")))
    duck.monitor("t", time_filter="ts", private_columns=["address"])

    assert {(m.metric, m.dimension) for m in duck.metrics()} == {
        ("row_count", None),
        ("non_finite_count", None),
    }
