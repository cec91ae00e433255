import pytest

from dq_dagster.project.config.profile import secrets_in
from tests.privacy.doors import printed
from tests.support.site import day

COUNTS = {"nulls_count", "nulls_percent"}


@pytest.fixture
def people(duck):
    duck.table("t", "ts timestamp, salary int, email text, age int", [(day(0), 987654, "a@x.io", 30)])
    return duck


def metrics_of(site, column):
    table = site.run_day(0, select="t")
    assert table.status != "error", table.reason
    return {metric for name, metric in site.values(0) if name == column}


def test_only_counts_and_rates_of_a_private_column_are_asked_for(people):
    people.monitor("t", time_filter="ts", private_columns=["Salary", "email"])

    assert metrics_of(people, "salary") == COUNTS
    assert metrics_of(people, "email") == COUNTS | {"missing_count", "missing_percent"}
    assert "max" in metrics_of(people, "age")
    assert 'max("salary")' not in people.run_day(0, dry_run=True).sql[0]


def test_the_var_the_folders_the_table_and_marked_columns_are_united(people):
    folders = {"shop": {"+meta": {"dq_private_columns": ["{{ 'email' }}"]}}}
    people.configure(vars={"dq:private_columns": "ssn, age"}, models=folders)
    marked = {"columns": {'"Salary"': {"meta": {"dq_private": True}}}}
    people.monitor("t", time_filter="ts", private_columns=[], node=marked)

    assert metrics_of(people, "salary") == metrics_of(people, "age") == COUNTS
    assert "max_length" not in metrics_of(people, "email")


@pytest.mark.parametrize(
    "code",
    [
        "select ts, pay as salary, count(pay) as age from {{ ref('staff') }}",
        "with a as (select round(pay) as p from {{ ref('staff') }}) select p + 1 as salary, 1 as age from a",
        "{{ config(x=1) }} select {{ cents('pay') }} as salary, years as age from {{ ref('staff') }}",
        "select {% if a %} 1 {% else %} 2 {% endif %} as age, coalesce(pay, 0) as salary from {{ ref('staff') }}",
        "select 1 as age {% for c in ['pay'] %}, {{ c }} as {{ 'sal' ~ 'ary' }} {% endfor %} from {{ ref('staff') }}",
        "select 1 as age, 0 as salary union all select 2, 0 union all select 3, pay from {{ ref('staff') }}",
        "with x(age, salary) as (select 1, pay from {{ ref('staff') }}) select * from x",
        "select * from {{ ref('staff') }} unpivot (salary for kind in (pay, bonus))",
        "unpivot {{ ref('staff') }} on pay, bonus into name kind value salary",
        "select 1 as age, {{ wages() }} as salary from {{ ref('staff') }}",
    ],
)
def test_privacy_follows_a_rename_downstream(people, code):
    people.macro("{% macro wages() %} pay * 12 {% endmacro %}")
    people.monitor("staff", monitored=False, private_columns=["pay"])
    people.monitor(
        "t",
        time_filter="ts",
        node={"raw_code": code, "depends_on": {"nodes": ["model.shop.staff"], "macros": list(people.macros)}},
    )

    assert metrics_of(people, "salary") == COUNTS
    assert "max" in metrics_of(people, "age")


@pytest.mark.parametrize(
    ("code", "private"),
    [
        (
            "select null as ts, 0 as salary, '' as email, 0 as age union all select * from {{ ref('staff') }}",
            {"salary"},
        ),
        ("select * from {{ ref('staff') }} as s(ts, salary, email, age)", {"salary"}),
        (
            "select ts, columns('p.y') as salary, name as email, age from {{ ref('staff') }}",
            {"salary"},
        ),
        ("def model(dbt, session): ...", {"salary", "email"}),
    ],
)
def test_privacy_follows_values_that_no_name_gives_away(people, code, private):
    people.table("staff", "ts timestamp, pay int, name text, age int")
    people.monitor("staff", monitored=False, private_columns=["pay"])
    language = "python" if code.startswith("def") else "sql"
    node = {"raw_code": code, "language": language, "depends_on": {"nodes": ["model.shop.staff"]}}
    people.monitor("t", time_filter="ts", node=node)

    assert metrics_of(people, "salary") == COUNTS
    assert ("max_length" in metrics_of(people, "email")) == ("email" not in private)
    assert "max" in metrics_of(people, "age")
    assert "`dq_private: false` on a column clears it" in people.run_day(0).notes[-1]

    people.monitor(
        "t", time_filter="ts", node={**node, "columns": {"salary": {"meta": {"dq_private": False}}}}
    )
    assert "max" in metrics_of(people, "salary")


def test_a_very_deep_lineage_is_followed(people):
    people.monitor("m0", monitored=False, private_columns=["salary"], node={"relation_name": None})
    for at, name in enumerate([*(f"m{n}" for n in range(1, 1200)), "t"]):
        node = {
            "raw_code": f"select * from {{{{ ref('m{at}') }}}}",
            "depends_on": {"nodes": [f"model.shop.m{at}"]},
        }
        people.monitor(name, monitored=name == "t", time_filter="ts", node=node)

    assert metrics_of(people, "salary") == COUNTS


def test_privacy_follows_a_rename_in_the_warehouse(people):
    people.monitor("t", time_filter="ts", private_columns=["salary"])
    people.run_day(0)
    people.sql("alter table t rename salary to pay")

    assert metrics_of(people, "pay") == metrics_of(people, "pay") == COUNTS


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"dimensions": ["salary"]}, "salary is private"),
        ({"rules": [{"metric": "max", "column": "salary", "max": 1}]}, "salary is private"),
        ({"metrics": {"table": [{"top": {"sql": "max(Salary + 0)"}}]}}, "is private"),
        ({"private_columns": ["salery"]}, "Did you mean 'salary'?"),
        (
            {"private_columns": [], "node": {"columns": {"salery": {"meta": {"dq_private": True}}}}},
            "mean 'salary'?",
        ),
        ({"node": {"columns": {"age": {"meta": {"dq_privat": True}}}}}, "Did you mean 'dq_private'?"),
    ],
)
def test_what_would_give_a_value_away_is_refused(people, settings, complaint):
    people.monitor("t", time_filter="ts", **{"private_columns": ["salary"], **settings})

    assert complaint in people.run_day(0).reason
    assert not people.metrics()


def test_a_private_column_may_be_counted_by_custom_sql(people):
    rich = {"rich": {"sql": "sum(case when salary > 100 then 1 else 0 end)"}}
    people.monitor("t", time_filter="ts", private_columns=["salary"], metrics={"table": [rich]})

    assert "rich" in metrics_of(people, None)


@pytest.mark.parametrize(("query", "status"), [("max(salary)", "error"), ("max(age)", "learning")])
def test_a_macro_cannot_fetch_a_private_value_into_a_metric(people, query, status):
    fetched = f"run_query('select {query} from ' ~ ref('t')).rows[0][0]"
    people.macro(f"{{% macro re_data_metric_top(context) %}} max({{{{ {fetched} }}}}) {{% endmacro %}}")
    people.monitor("t", time_filter="ts", private_columns=["salary"], metrics={"table": ["top"]})
    result = people.run_day(0, dry_run=status == "error")

    assert result.status == status
    assert "987654" not in repr(result)


def test_a_run_that_fails_does_not_make_a_derived_column_public(people):
    people.table("pay", "ts timestamp, wage int", [(day(0), 987654)])
    people.monitor("t", monitored=False)
    code = "select ts, salary as wage from {{ ref('t') }}"
    people.monitor(
        "pay", time_filter="ts", node={"raw_code": code, "depends_on": {"nodes": ["model.shop.t"]}}
    )
    people.run_day(0)
    assert people.values(0)["wage", "max"] == 987654

    people.monitor("t", monitored=False, private_columns=["salary"])
    assert ("wage", "max") not in people.values(0)
    people.sql("drop table pay")
    assert people.run_day(0).status == "error"
    assert {metric for column, metric in people.values(0) if column == "wage"} == COUNTS


def test_a_private_name_that_is_no_column_fails_a_table_that_is_not_monitored(people):
    people.table("other", "id int", [(1,)])
    people.monitor("other")
    people.monitor("t", monitored=False, private_columns=["salery"])
    result = people.run()

    assert [(table.name, table.status) for table in result.tables] == [("other", "learning"), ("t", "error")]
    assert "Did you mean 'salary'?" in result.tables[1].reason
    assert result.exit_code() == 2
    assert "Did you mean 'salary'?" in printed(people, "debug")[0].output


def test_an_error_does_not_quote_a_rows_value(site):
    site.table("t", "ts timestamp, email text", [(day(0), "o'hara@x.io")])
    site.monitor("t", time_filter="ts", where="cast(email as int) > 0")
    table = site.run_day(0)

    assert table.status == "error"
    assert "hara" not in table.reason


def test_secrets_inside_a_connection_string_are_known():
    target = {
        "path": "md:shop?motherduck_token=T0KEN",
        "attach": [{"path": "postgresql://me:hunter2@db/shop"}],
    }

    assert set(secrets_in(target)) == {"T0KEN", "hunter2"}


@pytest.mark.parametrize("where", ["strptime(email, '%Y') > ts", "timezone(email, ts) > ts"])
def test_nor_does_any_other_error_of_duckdb(people, where):
    people.monitor("t", time_filter="ts", where=where)
    table = people.run_day(0)

    assert table.status == "error"
    assert "x.io" not in table.reason
