"""A dbt project of a shape, with its warehouse and a branch.

dbt parses one model with two tests, and the manifests are copies of those nodes: it would take minutes over more.
"""

import json
import math
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import yaml

from benchmarks import workload
from benchmarks.doors.shapes import Shape
from benchmarks.harness import PROGRAMS, WORK
from benchmarks.review.project import AREAS, LAYERS, joining_sql, parents_by_model

_NAME, _SCHEMA = "the_model", "the_schema"


def build(folder: Path, shape: Shape) -> None:
    """target-base and target hold the two sides' manifests, and target-new is the project before `dq init`.

    target-branch is a copy for `dq diff`, which holds the manifest in target to the project's files.
    """
    _write_settings(folder, "branch")
    parents = _lineage(shape)
    columns = _fill(folder / "doors.duckdb", list(parents), shape)
    sql = {name: joining_sql(its, columns) if its else _first_sql(columns) for name, its in parents.items()}
    changed = {name: f"{sql[name]}\nwhere true" for name in list(parents)[: shape.changed]}
    watched = {"dq_monitored": True, "dq_time_filter": "created_at", "dq_time_gradient": shape.gradient}
    if shape.dimension_values:
        watched |= {"dq_dimensions": ["region"], "dq_max_dimension_values": shape.dimension_values}
    meta = dict.fromkeys(list(parents)[: shape.monitored], watched)
    for artifacts, manifest in (
        ("target-base", _manifest("prod", parents, sql, meta)),
        ("target", _manifest("branch", parents, sql | changed, meta)),
        ("target-new", _manifest("branch", parents, sql, {})),
    ):
        (folder / artifacts).mkdir()
        (folder / artifacts / "manifest.json").write_text(json.dumps(manifest))
    shutil.copytree(folder / "target", folder / "target-branch")
    _write_properties(folder, list(parents))


def _lineage(shape: Shape) -> dict[str, list[str]]:
    """Area by area. No model reads the first area, which is a tenth of them, so a change to it goes no further."""
    if shape.models < AREAS * LAYERS:
        return {f"area0_step0_{at:02d}": [] for at in range(shape.models)}
    parents = sorted(parents_by_model(math.ceil(shape.models / AREAS / LAYERS)).items())
    # A model's parents are in earlier layers, so the last ones can go.
    surplus = set(
        sorted((name for name, _ in parents), key=lambda name: name.partition("_")[2])[shape.models :]
    )
    return {name: its for name, its in parents if name not in surplus}


def _fill(file: Path, names: list[str], shape: Shape) -> list[str]:
    """The branch has one other value in 50 rows, and each fourth table lacks nearly all of its last day."""
    with duckdb.connect(file) as db:
        db.execute("set enable_progress_bar = false; begin; create schema prod; create schema branch")
        db.execute(
            f"create temp table twenty as {workload.rows(shape.days * shape.rows_a_day, 0, shape.days)}"
        )
        known = [name for name, *_ in db.execute("describe twenty").fetchall()]
        more = [f"{known[2 + at % 18]} as extra_{at}" for at in range(shape.columns - len(known))]
        region = [f"'r' || id % {shape.dimension_values} as region"] if shape.dimension_values else []
        db.execute(
            f"create temp table base as select {', '.join(known[: shape.columns] + more + region)} from twenty"
        )
        for at, name in enumerate(names):
            kept = f"created_at < '{shape.yesterday}' or id % 50 = 0" if at % 4 == 0 else "true"
            if at < shape.changed:
                db.execute(f"create table prod.{name} as from base")
            db.execute(
                f"create table branch.{name} as select * replace (n0 + (id % 50 = 1)::int as n0) from base "
                f"where {kept if at < shape.monitored else 'id < 10'}"
            )
        db.execute("commit")
        return [name for name, *_ in db.execute("describe base").fetchall()]


def _first_sql(columns: list[str]) -> str:
    return f"select {', '.join(columns)} from raw.events"


def _manifest(
    schema: str, parents: Mapping[str, list[str]], sql: Mapping[str, str], meta: Mapping[str, Any]
) -> dict[str, Any]:
    manifest = _parsed_by_dbt()
    pattern = json.dumps(manifest["nodes"]).replace(_SCHEMA, schema)
    nodes = {}
    for name, its in parents.items():
        nodes |= json.loads(pattern.replace(_NAME, name))
        model = nodes[f"model.doors.{name}"]
        model["raw_code"], model["depends_on"]["nodes"] = sql[name], [f"model.doors.{other}" for other in its]
        model["meta"] = model["config"]["meta"] = meta.get(name, {})
    parent_map = {key: node["depends_on"]["nodes"] for key, node in nodes.items()}
    child_map: dict[str, list[str]] = {key: [] for key in nodes}
    for key, its in parent_map.items():
        for parent in its:
            child_map[parent].append(key)
    return {**manifest, "nodes": nodes, "parent_map": parent_map, "child_map": child_map}


def _parsed_by_dbt() -> dict[str, Any]:
    folder = WORK / "doors" / "one-model"
    if not (folder / "target" / "manifest.json").exists():
        _write_settings(folder, _SCHEMA)
        _write_properties(folder, [_NAME])
        (folder / "models" / f"{_NAME}.sql").write_text("select 1 as id")
        subprocess.run([PROGRAMS / "dbt", "parse", "--quiet"], cwd=folder, check=True)
    return json.loads((folder / "target" / "manifest.json").read_text())


def _write_settings(folder: Path, schema: str) -> None:
    (folder / "models").mkdir(parents=True, exist_ok=True)
    target = {"type": "duckdb", "path": str(folder / "doors.duckdb"), "schema": schema}
    project = {"name": "doors", "profile": "doors", "flags": {"send_anonymous_usage_stats": False}}
    project["models"] = {"+materialized": "table"}
    (folder / "profiles.yml").write_text(
        yaml.safe_dump({"doors": {"target": "dev", "outputs": {"dev": target}}})
    )
    (folder / "dbt_project.yml").write_text(yaml.safe_dump(project))


def _write_properties(folder: Path, names: list[str]) -> None:
    models = [
        {"name": name, "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}]} for name in names
    ]
    (folder / "models" / "models.yml").write_text(yaml.safe_dump({"models": models}))
