"""Query diffs, and the saved diffs of dq_checklist.yml and recce.yml."""

import pytest

from tests.support.branch import counts

pytest_plugins = ["tests.support.branch"]

ORDERS = (
    "id int, amount int, status text",
    [(n, n, "paid") for n in range(100)],
    [(n, n + (n < 2), "paid") for n in range(100)],
)
FROM = "from {{ ref('t') }}"

RECCE = """\
summary:
  node_shapes: {table: rectangle}
checks:
  - name: Row count diff
    description: Check the row count diff for all table models.
    type: row_count_diff
    params:
      select: state:modified,config.materialized:table
  - name: Schema diff
    description:
    type: schema_diff
  - {name: Lineage, type: lineage_diff, params: {view_mode: changed_models, packages: [shop], select: ''}}
  - {name: By id, type: schema_diff, params: {node_id: model.shop.t}}
  - {name: Values, type: value_diff, params: {model: t, primary_key: id}}
  - {name: Detail, type: value_diff_detail, params: {model: t, primary_key: [id], columns: [status]}}
  - {name: Profile, type: profile_diff, params: {model: t}}
  - name: Histogram
    type: histogram_diff
    params: {model: t, column_name: amount, column_type: integer, num_bins: 100}
  - {name: Top, type: top_k_diff, params: {model: t, column_name: status, k: 50}}
  - {name: Query, type: query, params: {sql_template: "select * from {{ ref('t') }}"}}
  - name: Query diff
    type: query_diff
    params:
      sql_template: select id, amount from {{ ref("t") }} order by 1
      primary_keys: [id]
    view_options: {changed_only: true}
  - name: Preview
    type: query_diff
    params: {sql_template: "select * from {{ ref('t') }} where id > 0", current_model: t}
  - name: Its own base
    type: query_diff
    params: {sql_template: "select 2 as n", base_sql_template: "select 1 + 1 as n"}
"""


def test_a_recce_file_is_read_as_it_is(branch):
    branch.tables(*ORDERS)
    branch.site.write("recce.yml", RECCE)
    result = branch.diff()
    checks = {check.name: check for check in result.checks}

    assert {name for name, check in checks.items() if check.status == "same"} == {
        "Row count diff",
        "Schema diff",
        "By id",
        "Detail",
        "Top",
        "Its own base",
    }
    assert {name for name, check in checks.items() if check.status == "different"} == {
        "Lineage",
        "Values",
        "Profile",
        "Histogram",
        "Query diff",
        "Preview",
    }
    assert checks["Query"].reason == "it runs on the branch alone, and gives 100 rows"
    assert [counts(checks[name].models[0]) for name in ("Values", "Query diff", "Preview")] == [
        (0, 0, 2, 98),
        (0, 0, 2, 98),
        (0, 1, 0, 99),
    ]
    assert (result.exit_code(), result.exit_code("different")) == (0, 1)
    assert branch.diff(checklist=False).checks == ()


def test_a_keyed_query_shows_a_duplicated_row(branch):
    branch.tables("id int", [(1,), (2,)], [(1,), (2,), (2,)])
    branch.site.macro("{% macro least_id() %}{{ var('least') }}{% endmacro %}")
    [model] = branch.diff(
        query=f"select id {FROM} where id >= {{{{ least_id() }}}} -- all;", key="id", vars={"least": 1}
    ).models

    assert counts(model) == (1, 0, 0, 2)


@pytest.mark.parametrize(
    ("sql", "verdict", "message"),
    [
        (f"select nope {FROM}", "error", "nope"),
        ("select * from {{ ref('tt') }}", "error", "ref('tt') is not a table"),
        ("select {{ 1 +", "error", "Its Jinja failed"),
        (f"select id, id {FROM}", "error", "two columns called id"),
        (f"select 1; delete {FROM}", "error", "single query"),
        (f"delete {FROM}", "error", ""),
        ("select * from main.t", "not_compared", "same SQL on the same tables"),
    ],
)
def test_a_query_that_cannot_be_compared_says_why_and_changes_nothing(branch, sql, verdict, message):
    branch.tables("id int", [(1,)], [(1,)])
    branch.checklist({"type": "query_diff", "params": {"sql_template": sql}})
    result = branch.diff()

    assert (result.checks[0].status, result.exit_code()) == (verdict, 2 if verdict == "error" else 0)
    assert message.lower() in result.checks[0].reason.lower()
    assert branch.site.ask("select count(*) from main.t") == [(1,)]


def test_expectations_gate_the_exit_code(branch):
    branch.tables(*ORDERS, diff_key="id")
    expectations = [
        ({}, {"max_changed_rows": 2}, "passed"),
        ({}, {"max_changed_percent": 2}, "passed"),
        ({"where": "id > 1"}, "same", "passed"),
        ({"exclude_columns": "amount"}, "same", "passed"),
        ({"tolerance": 1}, "same", "passed"),
        ({}, "same", "failed"),
        ({}, {"max_changed_rows": 1}, "failed"),
        ({}, {"max_changed_percent": 1.9, "max_changed_rows": 50}, "failed"),
    ]
    branch.checklist(
        *({"params": {"model": "t", **params}, "expect": expect} for params, expect, _ in expectations)
    )
    result = branch.diff()

    assert [check.status for check in result.checks] == [status for *_, status in expectations]
    assert (result.checks[-1].reason, result.exit_code("never")) == ("t differs in 2 rows (2%)", 1)


def test_an_unbuilt_model_fails_its_expectation_only_if_the_branch_affects_it(duck_branch):
    duck_branch.tables("id int", [(1,)], [(2,)])
    duck_branch.site.sql("create table prod.touched (id int); create table prod.untouched as select 1 as id")
    duck_branch.declare("touched")
    duck_branch.declare("untouched", "select 1", "select 1")
    queries = [f"select * from {{{{ ref('{name}') }}}}" for name in ("touched", "untouched")]
    duck_branch.checklist(
        *({"params": {"model": name}, "expect": "same"} for name in ("touched", "untouched")),
        *({"type": "query_diff", "params": {"sql_template": sql}, "expect": "same"} for sql in queries),
        {
            "type": "query_diff",
            "params": {"sql_template": f"{queries[1]} join {{{{ ref('t') }}}} using (id)"},
        },
    )

    assert [check.status for check in duck_branch.diff().checks] == [
        "failed",
        "skipped",
        "failed",
        "skipped",
        "different",
    ]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"type": "value_dif"}, "Did you mean 'value_diff'?"),
        ({"expected": "same"}, "Did you mean 'expect'?"),
        ({"expect": "equal"}, "write `same`, or a limit"),
        ({"expect": None}, "expect is empty"),
        ({"expect": {"max_changed_percent": 101}}, "expect.max_changed_percent"),
        ({"type": "profile_diff", "expect": {"max_changed_rows": 1}}, "counts no changed rows"),
        ({"type": "query_diff"}, "needs params.sql_template"),
        ({"params": {"modle": "t"}}, "Did you mean 'model'?"),
        ({"params": {"model": "tt"}}, "unknown model 'tt'"),
        ({"params": {"model": "t", "columns": ["idd"]}}, "unknown column 'idd'"),
        ({"type": "top_k_diff", "params": {"model": None, "column_name": "id"}}, "needs a model too"),
        ({"name": None}, "needs a name"),
    ],
)
def test_a_wrong_entry_fails_alone_and_names_its_fix(duck_branch, check, message):
    duck_branch.tables("id int", [], [])
    duck_branch.checklist(check, {"expect": "same"})
    result = duck_branch.diff()

    assert ([check.status for check in result.checks], result.exit_code()) == (["error", "passed"], 2)
    assert message in result.checks[0].reason


def test_a_file_that_cannot_be_read_does_not_stop_the_diff(duck_branch):
    duck_branch.tables("id int", [], [])
    duck_branch.site.write("dq_checklist.yml", "checks: [")
    result = duck_branch.diff()

    assert (result["t"].verdict, result.exit_code()) == ("same", 2)
    assert "not valid YAML" in result.checks[0].reason
