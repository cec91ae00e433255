"""The dbt package's cleaning, filtering, normalising and validating macros, in one real dbt run on each engine."""

import csv
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.support import macro_cases
from tests.support.site import PROGRAMS

REFERENCE = Path(__file__).parents[3] / "shared/data/re_data/public_macros"
#: re_data's expected files are wrong about these.
WRONG_IN_RE_DATA = {"test+alovalidemail@fakemail.com"}

needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="re_data's expected files are not here")


def flags(column, *macros):
    return ", ".join(
        f"case when {{{{ re_data.valid_{macro}('{column}') }}}} then 1 else 0 end as is_{macro}"
        for macro in macros
    )


def deduplicated(keys, order, label):
    call = f"re_data.filter_remove_duplicates(ref('duplicated'), {keys}, ['creation_time {order}'])"
    return f"select *, '{label}' as use_case from {{{{ {call} }}}} kept"


def normalized(mapping):
    return f"select * from {{{{ re_data.normalize_values(ref('abbreviated_us_states'), 'state', {mapping}) }}}} n"


def rows_of(name):
    [path] = REFERENCE.glob(f"*/{name}.csv")
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return header, [tuple(cell or None for cell in row or [""]) for row in rows]


DATES = ("date_eu", "date_us", "date_inverse", "date_iso_8601", "time_24h", "time_12h", "time")
NUMBERS = ("", "_decimal_point", "_decimal_comma", "_percentage", "_percentage_point", "_percentage_comma")
#: {model: (the expected file, its SQL)}
REFERENCE_MODELS = {
    "users": (
        "sample_user_data",
        """select {{ re_data.clean_capitalize_words(re_data.clean_additional_whitespaces('full_name')) }} as name,
        {{ re_data.clean_blacklist('email', ['^[a-zA-Z0-9_.+-]+'], '*****') }} as email
        from {{ ref('sample_user_data') }}""",
    ),
    "deduplicated": (
        "deduplicated",
        " union all ".join(
            [
                deduplicated(["transaction_id"], "asc", "take_first"),
                deduplicated(["transaction_id"], "desc", "take_last"),
                deduplicated(["transaction_id", "status"], "desc", "take_all_statuses"),
            ]
        ),
    ),
    "duplicates": (
        "duplicates",
        "select * from {{ re_data.filter_get_duplicates(ref('duplicated'), ['transaction_id'], ['creation_time']) }} d",
    ),
    "states_by_table": ("us_states_normalized", normalized("ref('us_states_normalization')")),
    "states_by_cte": (
        "us_states_normalized",
        "with names as (select * from {{ ref('us_states_normalization') }}) " + normalized("'names'"),
    ),
    "states_by_dict": ("us_states_normalized", normalized("var('states')")),
    "dates": (
        "validated_date_and_time",
        f"select *, {flags('date_time', *DATES)} from {{{{ ref('validate_date_and_time') }}}}",
    ),
    "emails": (
        "validated_emails",
        f"select *, {flags('email', 'email')} from {{{{ ref('validate_emails') }}}}",
    ),
    "ips": (
        "validated_ips",
        f"select *, {flags('ip_address', 'ip_v4', 'ip_v6', 'ip')} from {{{{ ref('validate_ip') }}}}",
    ),
    "numbers": (
        "validated_numbers",
        f"select *, {flags('number', *(f'number{n}' for n in NUMBERS))} from {{{{ ref('validate_numbers') }}}}",
    ),
    "uuids": ("validated_uuids", f"select *, {flags('uuid', 'uuid')} from {{{{ ref('validate_uuid') }}}}"),
}
#: {model: (its call, what dbt says of it)}
REFUSED = {
    "no_key": ("filter_remove_duplicates(ref('pairs'), [], [])", "unique_cols is empty"),
    "expression": ("normalize_values(ref('pairs'), 'lower(source)', {})", "takes a column's name"),
    "two_targets": ("normalize_values(ref('awkward'), 'user', ref('clashing'))", "2 different targets"),
}


def install_from_git(site, folder):
    shutil.copytree(macro_cases.PACKAGE, folder / "dbt_package")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Add the package"], ["tag", "v1"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)
    package = {"git": folder.as_uri(), "revision": "v1", "subdirectory": "dbt_package"}
    site.write("packages.yml", {"packages": [package]})
    site.dbt("deps")


@pytest.fixture(scope="module")
def built(module_site):
    site = module_site
    if site.engine != "duckdb":
        shutil.copytree(macro_cases.PACKAGE, site.folder / "dbt_packages/re_data")
    else:
        install_from_git(site, site.folder.parent / "repository")
    macro_cases.write_project(site.write, site.engine)
    site.write("models/clashing.sql", macro_cases.rows_sql("source target", [("a", "A"), ("a", "B")]))
    for name, (call, _) in REFUSED.items():
        site.write(f"models/{name}.sql", f"select * from {{{{ re_data.{call} }}}} refused")
    variables = {}
    if REFERENCE.is_dir():
        inputs = [path.stem for path in REFERENCE.glob("*/*.csv") if not path.stem.startswith("expected_")]
        for name in inputs:
            header, rows = rows_of(name)
            site.table(name, ", ".join(f"{column} text" for column in header), rows)
        site.write(
            "models/given.yml", {"sources": [{"name": "main", "tables": [{"name": n} for n in inputs]}]}
        )
        for name, (_, sql) in REFERENCE_MODELS.items():
            site.write(f"models/{name}.sql", sql.replace("ref(", "source('main', "))
        variables["states"] = dict(rows_of("us_states_normalization")[1])
    site.configure(vars=variables, models={"shop": {"+materialized": "table"}})
    site.catch_up()
    command = [PROGRAMS / "dbt", "run", "--warn-error", "--select", "package:shop", "--profiles-dir", "."]
    output = subprocess.run(command, cwd=site.folder, capture_output=True, text=True, check=False).stdout
    results = site.folder / "target/run_results.json"
    assert results.exists(), output
    site.errors = {
        result["unique_id"].rpartition(".")[2]: result["message"]
        for result in json.loads(results.read_text())["results"]
        if result["status"] != "success"
    }
    return site


def test_every_case_comes_out_right(built):
    assert {name: error for name, error in built.errors.items() if name not in REFUSED} == {}
    assert macro_cases.mistakes(lambda model, columns: built.ask(f"select {columns} from main.{model}")) == {}


@pytest.mark.parametrize("model", REFUSED)
def test_a_call_that_would_give_wrong_rows_fails_and_says_why(built, model):
    assert REFUSED[model][1] in built.errors[model]


@needs_reference
@pytest.mark.parametrize("model", REFERENCE_MODELS)
def test_re_datas_expected_files_are_reproduced(built, model):
    _, expected = rows_of(f"expected_{REFERENCE_MODELS[model][0]}")
    expected = [(*row[:-1], "1") if WRONG_IN_RE_DATA.intersection(row) else row for row in expected]
    got = [
        tuple(None if cell is None else str(cell) for cell in row)
        for row in built.ask(f"select * from main.{model}")
    ]
    assert Counter(got) == Counter(expected)
