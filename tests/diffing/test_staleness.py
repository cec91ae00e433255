"""Ways in which a diff could call something the same that is not."""

import json
import os

import pytest

from dq_dagster import ProjectError
from tests.support.branch import counts

pytest_plugins = ["tests.support.branch"]


def last_command(branch, which, **metadata):
    results = [{"unique_id": "model.shop.t", "status": "success"}]
    document = {"metadata": metadata, "args": {"which": which}, "results": results}
    branch.site.write("target/run_results.json", json.dumps(document))


def test_a_model_that_was_edited_and_parsed_after_its_build_is_not_compared(duck_branch):
    duck_branch.tables("id int", [(1,)], [(1,)], node={"original_file_path": "models/t.sql"})
    duck_branch.site.write("models/t.sql", "select 2")
    last_command(duck_branch, "build", invocation_id="an earlier one")
    os.utime(duck_branch.site.folder / "target" / "run_results.json", (0, 0))
    model = duck_branch.diff()["t"]

    assert (model.verdict, model.reason) == ("not_compared", "its file was edited after the last dbt build")


def test_after_a_command_that_builds_nothing_the_table_may_be_old(duck_branch):
    duck_branch.tables("id int", [(1,)], [(1,)])
    last_command(duck_branch, "compile")

    assert "may be older than the branch's code" in duck_branch.diff()["t"].notes[0]


def test_the_branch_is_not_its_own_base(duck_branch):
    duck_branch.tables("id int", [(1,)], [(2,)])

    with pytest.raises(ProjectError, match="the branch's own manifest"):
        duck_branch.diff(base="target")


def test_one_relation_in_two_spellings_is_not_compared(duck_branch):
    duck_branch.tables("id int", [(1,)], [(2,)])
    duck_branch.base["model.shop.t"]["relation_name"] = '"shop"."MAIN"."t"'

    assert duck_branch.diff()["t"].verdict == "not_compared"


@pytest.mark.parametrize(("factor", "change"), [(1, "unchanged"), (2, "modified")])
def test_a_changed_var_is_found_beside_jinja_that_names_a_schema(duck_branch, factor, change):
    code = "{% set target = var('m') %} select {{ target }} from {{ this.schema }}.x"
    duck_branch.tables("id int", [(1,)], [(1,)], base_sql=code, sql=code)
    duck_branch.base["model.shop.t"].update(schema="prod", compiled_code="select 1 from prod.x")
    duck_branch.current["model.shop.t"].update(schema="main", compiled_code=f"select {factor} from main.x")

    assert duck_branch.diff(all=True)["t"].change == change


def test_a_collation_hides_no_change(duck_branch):
    model = duck_branch.compare("id int, s text collate nocase", [(1, "a")], [(1, "A")], diff_key="id")

    assert counts(model) == (0, 0, 1, 0)


def test_a_widened_float_has_not_changed(branch):
    model = branch.compare(
        "id int, n real", [(1, 0.1), (2, 0.5)], [(1, 0.1), (2, 0.6)], now="id int, n float8", diff_key="id"
    )

    assert counts(model) == (0, 0, 1, 1)


def test_128_bit_integers(duck_branch):
    model = duck_branch.compare(
        "id int, n hugeint", [(1, 17 * 10**37), (2, 17 * 10**37)], [(1, 1), (2, 1)], diff_key="id"
    )

    assert counts(model) == (0, 0, 2, 0)
