"""Our own manifest, parsed again whenever anything that it depends on has changed.

A manifest does not record its target, so the one in the project's target path may describe
a developer's tables, which must not enter production's history.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dq_dagster.errors import ProjectError
from dq_dagster.model.digests import digest_text
from dq_dagster.project.artifacts.dbt_cli import DbtCli
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.config.settings import PREFIXES
from dq_dagster.project.files import replace_file

_SOURCE_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "macro-paths": "macros",
    "test-paths": "tests",
    "packages-install-path": "dbt_packages",
}
_ROOT_FILES = (
    "dbt_project.yml",
    "packages.yml",
    "dependencies.yml",
    "selectors.yml",
    "vars.yml",
    ".dbtignore",
)
_TEMPLATE_SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".jinja", ".j2")
_OUTPUT_FOLDERS = ("target", "logs")
_VOLATILE_ENV = ("_", "PWD", "OLDPWD", "SHLVL")
_LOOKUP = re.compile(rb"""\b(env_var|var)\s*\(\s*(?:\\?['"]+([\w:.-]+)\\?['"]+\s*[,)])?""")


@dataclass(frozen=True)
class _Lookups:
    """The names that the project's files pass to env_var() and var()."""

    env_names: Sequence[str]
    var_names: Sequence[str]
    #: A name is computed, so any variable may matter.
    any_env: bool


def current_manifest(dbt: DbtCli, project_file: Mapping[str, Any], target: Mapping[str, Any]) -> Manifest:
    try:
        return _cached_or_parsed(dbt, sorted(source_files(dbt.project_dir, project_file)), target)
    except OSError as error:
        raise ProjectError(f"The project could not be parsed: {error}.") from None


def _cached_or_parsed(dbt: DbtCli, files: Sequence[Path], target: Mapping[str, Any]) -> Manifest:
    stamps = [(str(file), stat.st_mtime_ns, stat.st_size) for file in files for stat in [file.stat()]]
    lookups_file = dbt.output_dir / "lookups.json"

    def path_for(lookups: _Lookups) -> Path:
        names = set(dbt.env).difference(_VOLATILE_ENV) if lookups.any_env else lookups.env_names
        env = {name: dbt.env.get(name) for name in names}
        # Our own vars, such as the window, change often and seldom affect parsing.
        ours = tuple(f"{prefix}:" for prefix in PREFIXES)
        used = {
            key: value
            for key, value in dbt.vars.items()
            if key in lookups.var_names or not key.startswith(ours)
        }
        state = repr([stamps, sorted(env.items()), sorted(used.items()), sorted(target.items())])
        return dbt.output_dir / f"manifest-{digest_text(state, 32)}.json"

    with suppress(OSError, ValueError, TypeError, ProjectError):
        return Manifest.read(path_for(_Lookups(**json.loads(lookups_file.read_bytes()))))

    from filelock import FileLock

    with FileLock(dbt.output_dir / "lock"):
        lookups = _find_lookups(files)
        path = path_for(lookups)
        # Another run may have parsed while this one waited.
        with suppress(ProjectError):
            return Manifest.read(path)
        dbt.parse(path)
        for outdated in set(dbt.output_dir.glob("manifest-*.json")) - {path}:
            outdated.unlink()
        replace_file(lookups_file, json.dumps(asdict(lookups)))
        return Manifest.read(path)


def source_files(project_dir: Path, project_file: Mapping[str, Any]) -> Iterator[Path]:
    yield from (project_dir / name for name in _ROOT_FILES if (project_dir / name).is_file())
    seen = set()
    for key, default in _SOURCE_FOLDERS.items():
        folders = project_file.get(key) or default
        for folder in folders if isinstance(folders, list) else [folders]:
            for parent, children, names in os.walk(project_dir / str(folder), followlinks=True):
                # A local package is a link, which may lead back to this project.
                if (real := os.path.realpath(parent)) in seen:
                    children.clear()
                    continue
                seen.add(real)
                skipped = _OUTPUT_FOLDERS if "dbt_project.yml" in names else ()
                children[:] = [name for name in children if not name.startswith(".") and name not in skipped]
                for name in names:
                    if name.lower().endswith((*_TEMPLATE_SUFFIXES, ".csv")) and not name.startswith("."):
                        yield Path(parent, name)


def _find_lookups(files: Sequence[Path]) -> _Lookups:
    names: dict[bytes, set[str]] = {b"env_var": set(), b"var": set()}
    for file in files:
        if file.suffix.lower() in _TEMPLATE_SUFFIXES:
            for function, name in _LOOKUP.findall(file.read_bytes()):
                names[function].add(name.decode())
    return _Lookups(sorted(names[b"env_var"]), sorted(names[b"var"]), any_env="" in names[b"env_var"])
