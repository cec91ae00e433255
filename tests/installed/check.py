"""Install dq-dagster as a stranger would, and use it on a dbt project that is not ours.

The project is the tutorial of dbt Labs' dbt-metricflow (Apache-2.0), fetched when this runs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent)
TUTORIAL = "dbt-metricflow==0.15.0"
#: The tutorial's time spine needs dbt 1.9. See pyproject.toml for the upper bound.
DBT = {"lowest": "dbt-core==1.9.*", "pinned": "dbt-core", "highest": "dbt-core<1.12"}
PROFILE = """\
mf_tutorial:
  target: prod
  outputs:
    prod: {type: duckdb, path: tutorial.duckdb, schema: prod}
    dev: {type: duckdb, path: tutorial.duckdb, schema: dev}
"""
IN_DAGSTER = """\
import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets
from dq_dagster import build_dq_definitions

project = DbtProject(".", target="prod", target_path="target-base")

@dbt_assets(manifest=project.manifest_path)
def models(): ...

ours = build_dq_definitions(project=project, dbt_assets=[models], start_date="2022-03-07")
defs = dg.Definitions.merge(dg.Definitions([models], resources={"dbt": DbtCliResource(project)}), ours)
result = defs.resolve_job_def("dq_monitor_day").execute_in_process(partition_key="2022-04-04")
assert "metrics" in {check.check_name for check in result.get_asset_check_evaluations()}
"""


def run(*command, folder=None, env=None):
    finished = subprocess.run(
        list(map(str, command)), cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    if finished.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


def install(folder, source, python, versions):
    run(UV, "venv", "--python", python, folder / "venv")
    if source == "wheel":
        run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
        [wheel] = folder.glob("*.whl")
        address = wheel.as_uri()
    else:
        address = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', folder=ROOT).strip()}"
    into = ("--python", folder / "venv")
    constraints = ROOT / "constraints.txt"
    if versions == "lowest":
        (folder / "dbt.in").write_text(f"{DBT[versions]}\ndbt-duckdb>=1.9\n")
        constraints, wanted = folder / "lowest.txt", (ROOT / "pyproject.toml", folder / "dbt.in")
        lowest = ("--resolution", "lowest-direct", "--extra", "duckdb", "--extra", "postgres")
        run(UV, "pip", "compile", *into, *lowest, *wanted, "-o", constraints)
    limits = () if versions == "highest" else ("-c", constraints)
    run(UV, "pip", "install", *into, *limits, f"dq-dagster[duckdb] @ {address}", DBT[versions], "dbt-duckdb")
    return folder / "venv" / "bin"


def fetch_project(folder):
    run(UV, "pip", "install", "--python", folder / "venv", "--no-deps", "--target", folder / "mf", TUTORIAL)
    packaged, project = folder / "mf" / "dbt_metricflow" / "cli", folder / "tutorial"
    shutil.copytree(packaged / "mf_tutorial_project", project)
    shutil.copytree(packaged / "sample_dbt_models" / "sample_models", project / "models" / "samples")
    shutil.copytree(packaged / "sample_dbt_models" / "seeds", project / "seeds")
    (project / "profiles.yml").write_text(PROFILE)
    return project


def use(programs, project):
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "DQ_", "DBT_", "DAGSTER_"))
    }
    env |= {"PATH": f"{programs}{os.pathsep}{env['PATH']}", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    # The default store is refused where this check itself runs in CI.
    env["DQ_STORE"] = f"sqlite:///{project}/.dq/history.db"

    def call(program, *arguments):
        return run(programs / program, *arguments, folder=project, env=env)

    call("dbt", "build", "--target-path", "target-base")
    proposed = json.loads(call("dq", "init", "--write", "--json"))
    settings = {table["name"]: table["settings"] for table in proposed["tables"]}
    assert settings["transactions"] == {"dq_monitored": True, "dq_time_filter": "ds"}, settings
    call("dq", "debug")
    call("dq", "run", "--start", "2022-03-07", "--end", "2022-04-05")
    stored = json.loads(call("dq", "metrics", "--select", "transactions", "--json"))
    rows = len((project / "seeds" / "transactions_seed.csv").read_text().splitlines()) - 1
    assert sum(item["value"] for item in stored if item["metric"] == "row_count") == rows
    call("dq", "report", "--html", "report.html")
    call("dbt", "parse", "--target-path", "target-base")
    call("python", "-c", IN_DAGSTER)

    model = project / "models" / "samples" / "transactions.sql"
    model.write_text(model.read_text() + "\nwhere id_transaction <> 's59936437'\n")
    call("dbt", "build", "--target", "dev")
    [changed] = json.loads(call("dq", "diff", "--target", "dev", "--json", "--html", "diff.html"))["models"]
    assert (changed["name"], changed["values"]["removed"]) == ("transactions", 1), changed
    assert all("transactions" in (project / page).read_text() for page in ("report.html", "diff.html"))
    [marker] = programs.parent.glob("lib/*/site-packages/dq_dagster/py.typed")
    assert marker.is_file()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", choices=["wheel", "git"], default="wheel")
    parser.add_argument("--python", default=sys.executable, help="a version or a path, as uv takes it")
    parser.add_argument("--versions", choices=list(DBT), default="pinned")
    options, began = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory(prefix="dq-install-") as name:
        programs = install(Path(name), options.source, options.python, options.versions)
        use(programs, fetch_project(Path(name)))
        print(run(programs / "python", "--version").strip(), end=", ")
    print(f"{options.versions} versions, from {options.source}: passed in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
