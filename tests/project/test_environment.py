import json
import os
import re
import sys
from pathlib import Path

import pytest

import dq_dagster
from dq_dagster.project.context import RunContext
from dq_dagster.project.environment import VARIABLES
from dq_dagster.project.project import Project
from tests.support.site import H, Site, day

#: What Fusion's command line does differently from Core's, as its source shows.
FUSION = """\
import json, pathlib, sys
words = sys.argv[1:]
option = lambda name: words[words.index(name) + 1]
if option("--log-level-file") not in ("off", "error", "warn", "info", "debug", "trace"):
    sys.exit("error: invalid value for '--log-level-file'")
pathlib.Path(option("--log-path"), "dbt.log").write_text("what an error quotes")
if words[0] == "parse":
    pathlib.Path(option("--target-path"), "manifest.json").write_text(pathlib.Path("manifest.json").read_text())
elif "--quiet" not in words:
    print("dbt-fusion 2.0.0", json.dumps({"unique_id": "model.shop.t"}), sep="\\n")
"""


def with_profile(site, **target):
    site.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": {**site.target, **target}}}})
    return site


def schema_of(site, **options):
    return Project(site.folder, **options).read_credentials().options["schema"]


@pytest.fixture
def shop(duck):
    return with_profile(duck, schema="{{ env_var('SCHEMA', 'unset') }}")


@pytest.mark.parametrize(
    "text",
    ["SCHEMA=a b", "export SCHEMA='a b' # why", '\ufeffSCHEMA="a b"\r\n', "A=z\nEMPTY\nSCHEMA=${A} b"],
)
def test_a_dotenv_file_is_read_as_dbt_reads_it(shop, monkeypatch, text):
    monkeypatch.setenv("A", "a")
    shop.write(".env", text)
    assert schema_of(shop) == "a b"


def test_the_shell_wins_and_then_the_working_folder(shop, tmp_path, monkeypatch):
    shop.write("../.env", "SCHEMA=above")
    assert schema_of(shop) == "above"
    shop.write(".env", "SCHEMA=project")
    assert schema_of(shop) == "project"
    monkeypatch.chdir(tmp_path)
    assert (schema_of(shop), schema_of(shop, dbt_runs_in_project_dir=True)) == ("above", "project")
    monkeypatch.setenv("SCHEMA", "shell")
    assert schema_of(shop) == "shell"


def test_one_projects_file_does_not_reach_another(shop, tmp_path, monkeypatch):
    other = with_profile(Site(tmp_path / "other"), schema="{{ env_var('SCHEMA', 'unset') }}")
    shop.write(".env", "SCHEMA=ours")
    monkeypatch.chdir(shop.folder)
    assert (schema_of(shop), schema_of(other), os.environ.get("SCHEMA")) == ("ours", "unset", None)


def test_the_file_names_dbts_options_and_ours(duck, tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("DBT_PROJECT_DIR=shop")
    duck.write(".env", "DBT_ENGINE_TARGET=prod\nDQ_STORE=sqlite:///elsewhere.db\nDQ_WEBHOOK_URL=nonsense")
    monkeypatch.chdir(tmp_path)
    context = RunContext.of()
    assert (context.environment, context.store_url) == ("prod", "sqlite:///elsewhere.db")
    assert "DQ_WEBHOOK_URL" in dq_dagster.notify().problems[0]


def test_a_relative_profiles_folder_may_be_the_projects(duck):
    duck.write("config/profiles.yml", {"shop": {"target": "other", "outputs": {"other": duck.target}}})
    duck.write(".env", "DBT_PROFILES_DIR=config")
    assert Project(duck.folder).target_name == "other"


def test_a_file_that_is_not_text_is_refused(shop):
    (shop.folder / ".env").write_text("SCHEMA=a", encoding="utf-16")
    with pytest.raises(dq_dagster.DqError, match=r"\.env is not UTF-8"):
        schema_of(shop)


def test_dbt_sees_the_file_and_its_secrets_stay_out_of_errors(duck):
    duck.write("models/t.sql", "{{ config(alias=env_var('ALIAS')) }} select 1")
    duck.write(".env", "ALIAS=first")
    assert Project(duck.folder).manifest.tables["model.shop.t"]["alias"] == "first"

    duck.write(".env", "ALIAS=second\nDBT_ENV_SECRET_N=hunter2")
    with_profile(duck, retries="{{ env_var('DBT_ENV_SECRET_N') }}")
    with pytest.raises(dq_dagster.DqError, match="dbt parse failed") as failure:
        dq_dagster.monitor(project_dir=duck.folder)
    assert "hunter2" not in str(failure.value)
    assert not [
        file for file in duck.folder.glob(".dq/**/*") if file.is_file() and b"hunter2" in file.read_bytes()
    ]


def test_a_driver_sees_the_file_on_the_command_line(postgres, tmp_path):
    site = Site(tmp_path / "shop", postgres)
    site.daily("t", H[:1])
    site.monitor("t", time_filter="at", where="current_setting('dq.mark', true) = 'seen'")
    site.write(".env", "PGOPTIONS='-c dq.mark=seen'")
    site.dq("run", "--start", day(0), "--end", day(1))
    assert site.values(0)[None, "row_count"] == H[0]


def test_the_project_file_may_name_the_target_path(duck):
    duck.configure(**{"target-path": "built"})
    assert Project(duck.folder).with_options(target="prod").target_path == duck.folder / "built"
    assert Project(duck.folder, target_path="given").target_path == duck.folder / "given"


def test_our_dbt_commands_suit_fusion(duck, tmp_path, monkeypatch):
    duck.monitor("t")
    duck.options()
    duck.write("../bin/dbt", f"#!{sys.executable}\n{FUSION}")
    (tmp_path / "bin/dbt").chmod(0o755)
    monkeypatch.setenv("WARM_START_PROGRAMS", "")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin/python"))

    assert Project(duck.folder).select(["path:models"], []) == {"model.shop.t"}
    assert not list(duck.folder.glob("**/dbt.log"))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("DQ_STORE_URL", "Did you mean DQ_STORE"),
        ("dq_store", "Did you mean DQ_STORE"),
        ("DQ_WAREHOSE", "Did you mean DQ_WAREHOUSE"),
        ("DQ_QUERY_TIMEOUT_S", "Did you mean DQ_QUERY_TIMEOUT"),
        ("DQ_TIME_ZONE", "as the var dq:time_zone"),
        ("DQ_DAGSTER_STORE", "Did you mean DQ_STORE"),
        ("DQ_TIMEZONE", "as the var dq:time_zone"),
        ("DQ_PRIVATE_COLS", "as the var dq:private_columns"),
    ],
)
def test_a_variable_that_looks_like_ours_is_refused(duck, name, advice):
    duck.monitor("t")
    duck.write(".env", f"{name}=x")
    finished = duck.dq("run", "--json")
    assert finished.returncode == 2
    assert name in finished.stdout
    assert advice in json.dumps(json.loads(finished.stdout))


def test_a_variable_that_is_named_like_an_option_gets_a_warning(duck):
    duck.monitor("t")
    duck.write(".env", "DQ_TARGET=prod")

    assert "dq does not read DQ_TARGET. Use --target instead." in duck.dq("incidents").stderr
    assert duck.dq("incidents", "--target", "dev").stderr == ""


def test_a_misspelt_destination_is_named(duck):
    duck.write(".env", "DQ_SLACK_WEBHOOK=https://hooks.example.com/secret")
    [problem] = dq_dagster.notify(project_dir=duck.folder).problems
    assert problem.endswith("DQ_SLACK_WEBHOOK has no effect. Did you mean DQ_SLACK_WEBHOOK_URL?")


def test_a_teams_own_variables_are_left_alone(duck):
    duck.configure(vars={"dq:time_zone": "{{ env_var('DQ_TIME_ZONE') }}"})
    others = "DQ_STORE_PORT=5432\nDQ_STORE_PASSWORD=x\nDQ_PRIVATE_KEY=x\nDQ_SELECTOR=tag:daily"
    duck.write(".env", f"DQ_TIME_ZONE=Asia/Tokyo\n{others}")
    assert RunContext.of(project_dir=duck.folder).project.table_defaults["time_zone"].value == "Asia/Tokyo"


def test_every_variable_that_the_source_names_is_listed():
    files = Path(dq_dagster.__file__).parent.glob("**/*.py")
    named = {name for file in files for name in re.findall(r'"(DQ_[A-Z_]+)"', file.read_text())}
    assert named <= set(VARIABLES)
