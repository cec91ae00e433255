"""The two builds of a project that a diff compares, each known by the artifacts that dbt left."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError
from dq_dagster.project.artifacts.attempts import BuildAttempt, DbtLog, RunFiles, RunResults, makes_anew
from dq_dagster.project.artifacts.code import Code
from dq_dagster.project.artifacts.manifest import Manifest, Node
from dq_dagster.project.artifacts.unread_files import packages_folder, unread_files
from dq_dagster.project.project import PathLike, Project

DEFAULT_BASE = "target-base"
#: What a build's manifest knows of a table that a later parse of the same code does not.
_KNOWN_BY_BUILD = (
    *("compiled_code", "extra_ctes", "depends_on", "created_at"),
    *("relation_name", "database", "schema", "defer_relation"),
)


@dataclass(frozen=True)
class Build:
    """A project as one deployment has it, with what is known of how its tables were built."""

    project: Project
    #: Gives dbt's last attempt at a table, by its id, if there is a record of one.
    last_attempt: Callable[[str], BuildAttempt | None] = field(default=lambda _: None)
    #: The last dbt command's, if they are known.
    run_results: RunResults | None = None
    #: The --vars that go with the manifest, if they are known.
    vars: Mapping[str, Any] | str | None = None
    #: Whether a table that was not built may have been read from the base instead.
    may_have_deferred: bool = False
    #: Whether the manifest is meant to describe the files that are in the project's folder now.
    is_checked_out: bool = False
    #: The project's files that were changed after dbt's last command.
    unread_files: frozenset[Path] = frozenset()

    @classmethod
    def last_of(cls, project: Project) -> "Build":
        """The build whose artifacts dbt left in the target path, with the code that the project has now."""
        file = project.manifest_path
        is_in_target_path = file == project.target_path / "manifest.json"
        if is_in_target_path and not file.is_file():
            _ = project.file
            raise ProjectError(
                f"There is no manifest at {file}. Build the branch with dbt first, "
                "or name its artifacts with --target-path or --manifest."
            )
        build = cls.from_artifacts(project, file, is_checked_out=is_in_target_path)
        return build._with_todays_code() if build.unread_files else build

    @classmethod
    def from_artifacts(cls, project: Project, manifest: Path, *, is_checked_out: bool = False) -> "Build":
        """The build that a manifest and the files beside it describe."""
        project = project.with_options(manifest=manifest)
        results = RunResults.read(manifest.with_name("run_results.json"))
        given = (
            results.arguments.get("vars")
            if results and _are_of_one_command(project.manifest, results)
            else None
        )
        return cls(
            project,
            cache(_BuildRecords(project, results).last_attempt),
            results,
            vars=given if isinstance(given, Mapping) else None,
            may_have_deferred=bool(results and results.may_have_deferred),
            is_checked_out=is_checked_out,
            unread_files=frozenset(unread_files(project) if is_checked_out else ()),
        )

    def _with_todays_code(self) -> "Build":
        """The project is parsed again, and a table whose code was edited is no longer known to be built."""
        options = {"vars": self.vars, "target": self.target_name} if self.vars is not None else {}
        try:
            today = Code(self.project.with_options(manifest=None, **options).manifest)
        except ProjectError as error:
            raise ProjectError(
                f"{min(self.unread_files)} has changed since dbt wrote {self.manifest_path}, and the project "
                "could not be parsed to see how. Build it with dbt again, or give that manifest with --manifest "
                f"to leave the files aside. {error}"
            ) from None
        built = self.manifest.tables
        alike = {key: node for key, node in built.items() if self.code.is_alike_in(today, key)}

        def last_attempt(key: str) -> BuildAttempt | None:
            attempt = self.last_attempt(key) if key in built else None
            return replace(attempt, used_this_code=False) if attempt and key not in alike else attempt

        project = self.project.seen_through(with_built_nodes(today.manifest, alike))
        return replace(self, project=project, last_attempt=last_attempt)

    @property
    def target_name(self) -> str:
        """The dbt target that the manifest was written for, or our own if that is not known."""
        given = (
            self.run_results.arguments.get("target") if self.run_results and self.vars is not None else None
        )
        return str(given or self.project.target_name)

    def compiled_sql(self, key: str) -> str:
        """A manifest holds only what its own command compiled. The folder `compiled` keeps the rest."""
        node = self.manifest.tables[key]
        file = Path("compiled", node["package_name"], node.get("original_file_path", ""))
        with suppress(OSError, ValueError):
            return node.get("compiled_code") or (self.manifest_path.parent / file).read_text(encoding="utf-8")
        return ""

    def file_of(self, node: Node) -> Path:
        is_own = node["package_name"] == self.manifest.project_name
        folder = self.directory if is_own else packages_folder(self.project) / node["package_name"]
        return folder / str(node.get("original_file_path", ""))

    @cached_property
    def code(self) -> Code:
        return Code(self.manifest)

    @property
    def manifest(self) -> Manifest:
        return self.project.manifest

    @property
    def manifest_path(self) -> Path:
        return self.project.manifest_path

    @property
    def directory(self) -> Path:
        return self.project.directory

    def base(self, given: PathLike | None) -> "Build":
        """The same project as the base deployment has it. A relative path may also start at the project."""
        places = [Path(given).expanduser()] if given else []
        places.append(self.directory / (given or DEFAULT_BASE))
        files = [
            place / "manifest.json" if place.suffix != ".json" or place.is_dir() else place
            for place in places
        ]
        file = next((file for file in files if file.is_file()), None)
        if file is None:
            raise ProjectError(
                f"There is no base manifest at {files[0]}. Give production's manifest.json, or its folder, with "
                "--base. To make one, check out the main branch and run "
                f"`dbt compile --target <production> --target-path {DEFAULT_BASE}`."
            )
        if file.samefile(self.manifest_path):
            raise ProjectError(f"{file} is the branch's own manifest. Give production's with --base.")
        base = Build.from_artifacts(self.project, file)
        if base.manifest.project_name != self.manifest.project_name:
            raise ProjectError(
                f"{file} is a manifest of the project '{base.manifest.project_name}', not of "
                f"'{self.manifest.project_name}'. Give this project's with --base."
            )
        return base


def with_built_nodes(today: Manifest, built: Mapping[str, Node]) -> Manifest:
    """Today's manifest, with what the builds of some of its tables add to it.

    A build's config is taken too, as its --vars may have gone into it. Our own settings stay today's.
    """

    def merged(node: Node, as_built: Node) -> Node:
        taken = {name: as_built[name] for name in _KNOWN_BY_BUILD if name in as_built}
        return {**node, **taken, "config": {**as_built["config"], "meta": node["config"].get("meta")}}

    return today.with_nodes({key: merged(today.tables[key], node) for key, node in built.items()})


class _BuildRecords:
    """What dbt wrote down while building: run_results.json where that has the table, and otherwise its log."""

    def __init__(self, project: Project, results: RunResults | None) -> None:
        self._project, self._results = project, results
        self._run_files = RunFiles(project.manifest_path.parent)
        arguments = results.arguments if results else {}
        logs = Path(arguments.get("log_path") or "logs")
        # The project may have been moved since dbt noted these paths.
        with suppress(ValueError):
            logs = logs.relative_to(arguments.get("project_dir") or "")
        self._log = DbtLog(project.directory / logs)

    def last_attempt(self, key: str) -> BuildAttempt | None:
        manifest, results = self._project.manifest, self._results
        node = manifest.tables[key]
        if results and (outcome := results.outcome(key)):
            at = results.started_at(key)
            is_of_manifest = _are_of_one_command(manifest, results)
            is_full_refresh = bool(results.arguments.get("full_refresh"))
        elif (written := self._run_files.written_at(node)) and (outcome := self._log.outcome(key, written)):
            at, is_of_manifest, is_full_refresh = written, False, False
        else:
            return None
        statements = self._run_files.statements(node, since=at)
        return BuildAttempt(
            outcome,
            at,
            used_this_code=is_of_manifest or Code(manifest).parsed_at(key) <= at,
            made_anew=makes_anew(node, statements, is_full_refresh=is_full_refresh),
            sql="\n".join([node.get("compiled_code") or "" if is_of_manifest else "", *statements]),
        )


def _are_of_one_command(manifest: Manifest, results: RunResults | None) -> bool:
    return results is not None and results.invocation_id == manifest.raw["metadata"].get("invocation_id")
