"""What a Dagster deployment has built. Each dbt command there leaves its artifacts in a folder of its own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import dagster as dg

from dq_dagster.diffing.edits import Edits
from dq_dagster.errors import ProjectError
from dq_dagster.integrations.dagster.lookup import Setup
from dq_dagster.project.artifacts.attempts import BuildAttempt, BuildOutcome, RunResults, makes_anew
from dq_dagster.project.artifacts.builds import Build, with_built_nodes
from dq_dagster.project.artifacts.code import Code
from dq_dagster.project.artifacts.manifest import Node
from dq_dagster.project.deployment import branch_deployment
from dq_dagster.project.project import Project

#: Nothing removes these folders, so only the newest are read.
_MOST_FOLDERS = 50
#: By the status that dagster-dbt puts on a materialization. With any other, dbt left the table as it was.
_OUTCOMES: dict[str, BuildOutcome] = {"success": "built", "warn": "built", "partial success": "partial"}


def deployed_build(instance: dg.DagsterInstance, setup: Setup, project: Project) -> Build:
    """Today's code, with the last build of each table and the SQL that was compiled for it.

    Where a build ran on another machine, and so left no artifacts here, its materializations stand in.
    """
    today = Code(project.manifest)
    attempts: dict[str, BuildAttempt] = {}
    compiled: dict[str, Node] = {}
    builds = list(_builds_on_disk(project))
    for build in builds:
        edits, tables = Edits(build), build.manifest.tables
        for key in _same_tables(build, project):
            attempt = build.last_attempt(key)
            if attempt is None or (key in attempts and attempts[key].at >= attempt.at):
                continue
            is_current = (
                attempt.used_this_code and build.code.is_alike_in(today, key) and not edits.is_edited(key)
            )
            attempts[key] = replace(attempt, used_this_code=is_current)
            if is_current:
                compiled |= {part: tables[part] for part in build.code.with_ephemeral_parents(key)}
    read = {build.run_results.invocation_id for build in builds if build.run_results}
    for key, attempt in _materializations(instance, setup, today, read):
        if key not in attempts or attempts[key].at < attempt.at:
            attempts[key] = attempt
            compiled.pop(key, None)
    newest = next((build for build in builds if build.run_results and build.run_results.is_of_a_build), None)
    return Build(
        project.seen_through(with_built_nodes(project.manifest, compiled)),
        attempts.get,
        newest.run_results if newest else None,
        vars=newest.vars if newest else setup.resource().vars or {},
        # A branch's database is often a clone of production's, in which a model that was never built looks built.
        may_have_deferred=branch_deployment() is not None or bool(newest and newest.may_have_deferred),
        is_checked_out=True,
    )


def _builds_on_disk(project: Project) -> Iterator[Build]:
    """The newest first, as long as they tell of a table that the newer ones do not."""
    homes = {project.target_path, project.directory / "target"}
    files = {file for home in homes for depth in ("", "*/") for file in home.glob(f"{depth}run_results.json")}
    told: set[str] = set()
    for file in sorted(files, key=lambda file: -file.stat().st_mtime)[:_MOST_FOLDERS]:
        results = RunResults.read(file)
        if results is None or results.arguments.get("target") not in (None, project.target_name):
            continue
        tables = set(filter(results.outcome, results.by_id)) & project.manifest.tables.keys()
        # dbt's own target path may also hold the records of earlier commands.
        if tables - told or file.parent in homes:
            with suppress(ProjectError):
                build = Build.from_artifacts(project, file.with_name("manifest.json"), is_checked_out=True)
                told |= tables & _same_tables(build, project)
                yield build


def _same_tables(build: Build, project: Project) -> set[str]:
    """The tables that the build put where this deployment has them."""
    built = build.manifest.tables
    return {
        key
        for key, node in project.manifest.tables.items()
        if key in built and built[key].get("relation_name") == node.get("relation_name")
    }


def _materializations(
    instance: dg.DagsterInstance, setup: Setup, today: Code, read: set[str | None]
) -> Iterator[tuple[str, BuildAttempt]]:
    """The last one of each table, unless its dbt command is among those whose artifacts were `read`."""
    loaded = Code(setup.loaded.manifest)
    known = today.manifest.tables.keys() & loaded.manifest.tables.keys()
    ids = {spec.key: key for key, (spec, _) in setup.specs.items() if key in known}
    for record in instance.get_asset_records(list(ids)):
        key, event = ids[record.asset_entry.asset_key], record.asset_entry.last_materialization
        if event is None or event.asset_materialization is None:
            continue
        values = {name: value.value for name, value in event.asset_materialization.metadata.items()}
        # One that a person reported by hand has no invocation.
        outcome = _OUTCOMES.get(str(values.get("status", "success"))) if "invocation_id" in values else None
        if outcome and values["invocation_id"] not in read:
            is_loaded = loaded.parsed_at(key) <= event.timestamp
            yield (
                key,
                BuildAttempt(
                    outcome,
                    event.timestamp,
                    used_this_code=is_loaded and loaded.is_alike_in(today, key),
                    made_anew=makes_anew(today.manifest.tables[key]),
                ),
            )
