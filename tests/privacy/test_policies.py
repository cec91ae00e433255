"""Which columns a policy hides, for every shape of SQL. No warehouse is needed: its columns are given."""

import json
from types import SimpleNamespace

import pytest

from dq_dagster.errors import WarehouseError
from dq_dagster.model.series import Series
from dq_dagster.model.share import COMMONEST, FORMATS, REPEATS
from dq_dagster.monitoring.metrics.builtin import METRICS, ORPHANS_PERCENT
from dq_dagster.privacy.policies import Privacy
from dq_dagster.privacy.policy import COUNTS_AND_RATES, STATISTICS
from dq_dagster.project.project import Project
from dq_dagster.warehouse.types import Column, Columns, Kind
from tests.support.branch import model_node

STAFF = "{{ ref('staff') }}"


class Shop:
    """It starts with `staff`, whose salary is private."""

    def __init__(self, folder):
        self.folder, self.nodes, self.macros, self.built, self.engine = folder, {}, {}, {}, "duckdb"
        self.model("staff", "", "id age salary", dq_private_columns=["salary"])

    def model(self, name, sql, columns, *, node=None, **meta):
        self.nodes[f"model.shop.{name}"] = model_node(
            name, f"db.{name}", sql, config={"meta": meta}, **node or {}
        )
        self.built[f"db.{name}"] = columns.split()

    def macro(self, package, name, rest):
        key, source = f"macro.{package}.{name}", f"{{% macro {name}{rest} {{% endmacro %}}"
        self.macros[key] = {"unique_id": key, "package_name": package, "name": name, "macro_sql": source}

    def privacy(self, **options):
        metadata = {"project_name": "shop", "adapter_type": self.engine}
        manifest = self.folder / "manifest.json"
        manifest.write_text(json.dumps({"metadata": metadata, "nodes": self.nodes, "macros": self.macros}))
        project = Project(self.folder, manifest=manifest, **options)
        return Privacy.in_warehouse(project, SimpleNamespace(columns=self._columns))

    def policy(self, name, **options):
        return self.privacy(**options).of(f"model.shop.{name}")

    def hidden(self, name):
        policy = self.policy(name)
        assert policy.error is None
        return " ".join(filter(policy.hides, self.built[f"db.{name}"]))

    def _columns(self, relation):
        if not self.built[relation]:
            raise WarehouseError("It is not built.")
        return Columns([Column(name, "int", Kind.INTEGER) for name in self.built[relation]])


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_every_built_in_metric_is_known_as_a_count_or_as_a_statistic():
    assert {*METRICS, ORPHANS_PERCENT.name, REPEATS, COMMONEST, *FORMATS} == COUNTS_AND_RATES | STATISTICS | {
        "freshness"
    }


@pytest.mark.parametrize("is_parent_readable", [True, False])
@pytest.mark.parametrize(
    "sql",
    [
        "select age, salary * 2 as x from STAFF",
        "with a as (select * from STAFF), b as (select age, round(salary) as p from a) select age, p as x from b",
        "select s.age, t.salary as x from STAFF s join STAFF t on s.id = t.id",
        "select 1 as age, 0 as x union all select age, salary from STAFF",
        "select age, 0 as x from STAFF union all by name select salary as x, age from STAFF",
        "with c(age, x) as (select age, salary from STAFF) select * from c",
        "select age, (select max(salary) from STAFF) as x from STAFF",
        "select age, columns('sal.*') as x from STAFF",
        "select age, #3 as x from STAFF",
        "select age, s as x from STAFF s",
        "select age, to_json(s) as x from STAFF s",
        "select age, struct_pack(*columns(*)) as x from STAFF",
        "select age, struct_pack(a := salary) as x from STAFF",
        "select age, {'a': salary} as x from STAFF",
        "select age, row(s.*) as x from STAFF s",
        "select age, quantile_cont(salary, 0.5) over () as x from STAFF",
        "select age, percentile_cont(0.5) within group (order by salary) as x from STAFF group by 1",
        "select age, lag(salary) over (order by id) as x from STAFF",
        "select age, x from STAFF, unnest([salary]) u(x)",
        "select age, x from (select age, salary as a, a + 1 as x from STAFF)",
        "select age, x from STAFF s, lateral (select s.salary as x)",
        "select age, {{ unknown_macro('a') }} as x from STAFF",
        "select age {% for c in ['sal' ~ 'ary'] %}, {{ c }} as x {% endfor %} from STAFF",
        "select age, {% if is_incremental() %} salary {% else %} 0 {% endif %} as x from STAFF",
        "select age, {{ run_query('select 1').rows[0][0] }} as x from STAFF",
        "select age, '{{ run_query('select 1').rows[0][0] }}' as x from STAFF",
        "select age, salary as x from STAFF where age > (select max(age) from {{ this }})",
        "select age, e.value as x from STAFF s, json_each(s.salary) e",
        "select * from STAFF unpivot (x for kind in (salary, id))",
        "select *, salary as x from STAFF where which does not parse",
        "with recursive r(age, a, b, x) as (select age, salary, 0, 0 from STAFF "
        "union all select age + 1, a, a, b from r) select age, x from r",
        "with r(age, a, b, x) as (select age, salary, 0, 0 from STAFF "
        "union all select age + 1, a, a, b from r) select age, x from r",
        "select age, salary as x from STAFF where id > (select max(id) from {{ this.schema }}.{{ this.name }})",
        "select age, {% if flags.FULL_REFRESH %} salary {% else %} 0 {% endif %} as x from STAFF",
    ],
)
def test_a_private_value_is_followed_and_its_neighbour_stays_public(shop, sql, is_parent_readable):
    shop.model("t", sql.replace("STAFF", STAFF), "age x")
    shop.model("child", "select age as a, x as b from {{ ref('t') }}", "a b")
    if not is_parent_readable:
        shop.built["db.staff"] = []

    assert (shop.hidden("t"), shop.hidden("child")) == ("x", "b")


@pytest.mark.parametrize("is_parent_readable", [True, False])
@pytest.mark.parametrize(
    "sql",
    [
        "select salary as age from STAFF where which does not parse",
        "select columns('sal.*') as age from STAFF",
        "select 0 as a, 0 as b, 0 as age union all select * from STAFF",
        "select * from STAFF s(a, b, age)",
        "select * replace (salary as age) from STAFF",
        "select * exclude (age) rename (salary as age) from STAFF",
        "pivot STAFF on id using sum(salary)",
        "with recursive r as (select 0 as age union all select salary from STAFF, r) select * from r",
        "with q as (select age from r), r as (select salary as age from STAFF) select * from q",
        "with recursive q as (select age from r), r as (select salary as age from STAFF) select * from q",
        "with recursive r as ((select salary a, 0 age from STAFF union all select a, a from r)) select age from r",
        "select age from (select salary as age, age from STAFF)",
        "select {{ unknown_macro() }} from STAFF",
        "select age from {{ unknown_macro(ref('staff')) }}",
        "select age from db.staff s(a, b, age) -- STAFF",
        "def model(dbt, s): return dbt.ref('staff').assign(age=lambda df: df.salary)",
    ],
)
def test_the_name_of_a_public_column_does_not_make_a_private_value_public(shop, sql, is_parent_readable):
    language = "python" if sql.startswith("def") else "sql"
    shop.model("t", sql.replace("STAFF", STAFF), "age", node={"language": language})
    if not is_parent_readable:
        shop.built["db.staff"] = []

    assert shop.hidden("t") == "age"


@pytest.mark.parametrize(
    "formula",
    [
        "count(salary)",
        "salary > 100",
        "count(*) filter (where regexp_matches(salary::text, '^9'))",
        "sum(case when regexp_matches(salary::text, '^9') and not salary between 1 and 2 then 1 end)",
        "sum(case when starts_with(salary::text, '9') then 1 else 0 end)",
        "sum(case when salary is null then 1 else 0 end)",
        "sum(age) filter (where salary)",
        "row_number() over (partition by salary order by salary)",
    ],
)
def test_counting_or_testing_passes_on_no_value(shop, formula):
    shop.model("t", f"select {formula} as x from {STAFF}", "x")

    assert shop.hidden("t") == ""
    assert shop.policy("staff").exposed_by(formula) is None


@pytest.mark.parametrize(
    "formula",
    [
        "max(Salary + 0)",
        "max(columns('sal.*'))",
        "max(#3)",
        "max(staff.salary)",
        "max(len(staff::text))",
        "mode() within group (order by salary)",
        "arg_max(salary, age)",
        "max(age) this does not parse",
        "(select max(c) from staff s(a, b, c))",
    ],
)
def test_an_expression_that_may_pass_on_a_value_is_exposing(shop, formula):
    assert "is private" in shop.policy("staff").exposed_by(formula)


def test_an_expression_cannot_fetch_another_tables_private_value(shop):
    shop.model("t", "", "id")
    policy = shop.policy("t")

    assert policy.exposed_by("(select max(salary) from db.staff)") == "salary is private"
    assert policy.exposed_by("(select max(age) from db.staff)") is None


def test_a_star_over_an_ephemeral_model_hides_only_the_private_column(shop):
    shop.model("view", f"select * from {STAFF}", "", node={})
    policy = shop.privacy().of_query('select * from "model.shop.view"', ["id", "age", "salary"])

    assert [policy.hides(name) for name in ("id", "age", "salary")] == [False, False, True]


def test_a_private_name_that_only_the_sql_has_is_followed(shop):
    sql = "with a as (select mail as email, id from raw.people) select id, lower(email) as contact from a"
    shop.model("t", sql, "id contact", dq_private_columns="email")

    assert shop.hidden("t") == "contact"


def test_a_private_field_hides_its_struct(shop):
    shop.model("t", "", "id address", dq_private_columns=["address.city"])

    assert shop.hidden("t") == "address"


def test_a_column_that_is_gone_may_have_been_the_private_one(shop):
    assert shop.policy("staff").hides("pay")


@pytest.mark.parametrize(
    "engine", ["postgres", "snowflake", "bigquery", "spark", "databricks", "trino", "redshift"]
)
def test_each_engines_sql_is_read(shop, engine):
    shop.engine = engine
    shop.model("t", f"select age + 1 as a, {{{{ adapter.quote('salary') }}}} as b from {STAFF} s", "A B")
    shop.model("opaque", f"select {{{{ tidy('salary') }}}} as contact, id from {STAFF}", "contact id")

    assert (shop.hidden("t"), shop.hidden("opaque")) == ("B", "contact")
    assert shop.policy("staff").exposed_by("max(age)") is None


@pytest.mark.parametrize("name", ["salery", "wage"])
def test_a_name_that_is_no_column_closes_the_table_and_all_downstream(shop, name):
    shop.model("staff", "", "id age salary", dq_private_columns=[name])
    shop.model("t", f"select age from {STAFF}", "age")
    shop.model("other", "", "age")

    assert list(shop.privacy().misspelt_columns()) == ["model.shop.staff"]
    assert f"built from staff, whose privacy setting is wrong: private_columns: unknown column '{name}'" in (
        shop.policy("t").error
    )
    assert shop.policy("t").hides("age")
    assert shop.hidden("other") == ""


@pytest.mark.parametrize("name", ["salery", "sal*", "staff.salary", "salary age"])
def test_a_slip_in_a_list_for_many_tables_is_an_error(shop, name):
    shop.model("staff", "", "id age salary")

    assert f"unknown column '{name}'" in shop.policy("staff", vars={"dq:private_columns": [name]}).error


def test_a_list_for_many_tables_may_name_what_this_one_lacks(shop):
    shop.model("staff", "", "id address1")
    shop.model("other", "", "id address2")

    assert shop.policy("staff", vars={"dq:private_columns": ["address2", "ssn"]}).error is None


def test_a_name_that_an_ephemeral_model_lacks_is_an_error(shop):
    shop.model("people", "", "id pay")
    shop.model("view", "select * from {{ ref('people') }}", "", dq_private_columns=["wage"])

    assert "unknown column 'wage'" in shop.privacy().misspelt_columns()["model.shop.view"]


@pytest.mark.parametrize("table", ["db.staff", '"db"."staff"', "staff", "{{ target.schema }}.staff"])
def test_a_table_that_is_read_without_ref_passes_its_privacy_on(shop, table):
    shop.model("t", f"select 1 as one, salary as x from {table}", "one x")

    assert shop.policy("t").hides("x")


@pytest.mark.parametrize(
    "sql", ["select salary from other.staff", "with staff as (select 1 as salary) select * from staff"]
)
def test_another_table_of_the_same_name_passes_nothing_on(shop, sql):
    shop.model("t", sql, "salary")

    assert shop.policy("t").is_open


def test_a_value_is_followed_through_the_models_own_table(shop):
    sql = (
        f"select s.age, s.salary as pay, t.pay as last_pay, t.last_pay as older_pay from {STAFF} s "
        "left join {{ this }} t on s.age = t.age"
    )
    shop.model("t", sql, "age pay last_pay older_pay")

    assert shop.hidden("t") == "pay last_pay older_pay"


def test_a_value_is_followed_through_a_hook_that_writes(shop):
    shop.model("t", f"select *, 0 as x from {STAFF}", "id age salary x")
    hooks = ["update {{ this }} set x = salary", "grant select (id, salary) on {{ this }} to payroll"]
    shop.nodes["model.shop.t"]["config"]["post-hook"] = [{"sql": hook} for hook in hooks]

    assert shop.hidden("t") == "salary x"


def test_a_package_macro_that_lists_the_columns_is_followed(shop):
    shop.macro(
        "dbt_utils", "_is_relation", "(table) %} {{ exceptions.raise_compiler_error('No relation.') }}"
    )
    names = "adapter.get_columns_in_relation(table) | map(attribute='name') | reject('in', except)"
    body = f"{{% do dbt_utils._is_relation(table) %}} {{{{ {names} | join(', ') }}}}"
    shop.macro("dbt_utils", "star", f"(table, except) %}} {body}")
    shop.model("t", f"select {{{{ dbt_utils.star(ref('staff'), ['salary']) }}}} from {STAFF}", "id age")

    assert shop.hidden("t") == ""


def test_a_package_macro_that_stacks_tables_is_followed(shop):
    body = """(tables) %} {% if flags.WHICH == 'run' %} {% for table in tables %}
        {{ 'union all' if not loop.first }} (select '{{ table.render() }}' as origin
        {% for column in adapter.get_columns_in_relation(table) %}, {{ column.quoted }} {% endfor %}
        from {{ table }}) {% endfor %} {% endif %}"""
    shop.macro("dbt_utils", "union_relations", body)
    shop.model("former", "", "id age pension")
    shop.model("t", "{{ dbt_utils.union_relations([ref('former'), ref('staff')]) }}", "origin id age pension")

    assert shop.hidden("t") == "pension"


def test_a_star_over_a_join_hides_only_the_private_columns(shop):
    pairs = f"with pairs as (select * from {STAFF} a join {STAFF} b on a.id = b.id) select * from pairs"
    shop.model("t", pairs, "id age salary id_1 age_1 salary_1")

    assert shop.hidden("t") == "salary salary_1"


def test_a_column_that_is_gone_downstream_may_have_held_the_private_one(shop):
    shop.model("t", f"select id from {STAFF}", "id")
    shop.model("child", "select * from {{ ref('t') }}", "id")

    for policy in (shop.policy("t"), shop.policy("child")):
        assert (policy.hides("id"), policy.shows(Series("wage", "max"))) == (False, False)


@pytest.mark.parametrize("compiled", [None, "select age, 1 as n, 987654 as top_1 from db.staff"])
def test_only_the_columns_that_a_querys_result_makes_are_private(shop, compiled):
    loop = "{% for v in run_query('x') %} max('{{ v }}') as top_{{ loop.index }}, {% endfor %}"
    sql = f"select age, count(*) as n, {loop} from {STAFF} group by 1"
    shop.model("t", sql, "age n top_1", node={"compiled_code": compiled})

    assert shop.hidden("t") == "top_1"


def test_an_ordinary_incremental_model_keeps_its_public_columns(shop):
    newer = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
    sql = f"select id, age + 1 as next, '{{{{ invocation_id }}}}' as batch, salary from {STAFF} {newer}"
    shop.model("t", sql, "id next batch salary")

    assert shop.hidden("t") == "salary"


def test_a_source_that_points_at_a_model_shares_its_private_columns(shop):
    shop.model("t", f"select id, age, salary as pay from {STAFF}", "id age pay")
    source = {
        "unique_id": "source.shop.own.t",
        "resource_type": "source",
        "name": "t",
        "fqn": ["shop", "own", "t"],
    }
    shop.nodes["source.shop.own.t"] = {
        **source,
        "relation_name": "db.t",
        "meta": {"dq_private_columns": ["age"]},
    }
    policy = shop.privacy().of("source.shop.own.t")

    assert list(filter(policy.hides, ["id", "age", "pay"])) == ["age", "pay"]
    assert shop.hidden("t") == "age pay"
