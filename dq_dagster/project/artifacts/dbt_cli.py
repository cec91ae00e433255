"""Running dbt itself: to parse, and for selectors that only it understands."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from dq_dagster.errors import ProjectError
from dq_dagster.project.artifacts.manifest import TABLE_TYPES
from dq_dagster.project.config.profile import Profile
from dq_dagster.project.environment import EnvVars
from dq_dagster.warehouse.connection import redact

_PARTIAL_PARSE = "partial_parse.msgpack"
_PYTHON_FRAMES = re.compile(r"Traceback \(most recent call last\):\n(?: .*\n)*")


@dataclass(frozen=True)
class DbtCli:
    project_dir: Path
    profile: Profile
    vars: Mapping[str, Any]
    #: Takes dbt's artifacts, so that the project's own target path is never written to.
    output_dir: Path
    secrets: tuple[str, ...] = field(repr=False)
    env: EnvVars = field(repr=False)

    def parse(self, manifest: Path) -> None:
        """One call at a time. Each has a folder of its own, as the dbt of a killed run may still be writing."""
        for abandoned in self.output_dir.glob("parsing-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with TemporaryDirectory(prefix="parsing-", dir=self.output_dir, ignore_cleanup_errors=True) as name:
            with suppress(FileNotFoundError):
                shutil.copy(self.output_dir / _PARTIAL_PARSE, name)
            replace(self, output_dir=Path(name))._run("parse", "--quiet", "--write-json")
            with suppress(FileNotFoundError):
                Path(name, _PARTIAL_PARSE).replace(self.output_dir / _PARTIAL_PARSE)
            Path(name, "manifest.json").replace(manifest)

    def list_tables(self, selectors: Sequence[str]) -> set[str]:
        types = [word for kind in TABLE_TYPES for word in ("--resource-type", kind)]
        as_ids = ("--output", "json", "--output-keys", "unique_id")
        # Without --quiet, which in Fusion may also silence the list.
        output = self._run("ls", "--no-write-json", *types, *as_ids, "--select", " ".join(selectors))
        return {json.loads(line)["unique_id"] for line in output.splitlines() if line.startswith("{")}

    def _run(self, command: str, *arguments: str) -> str:
        search_path = os.pathsep.join([str(Path(sys.executable).parent), self.env.get("PATH", "")])
        executable = shutil.which("dbt", path=search_path)
        if executable is None:
            raise ProjectError("dbt is not installed here. Install it, or give a manifest with --manifest.")
        options = {
            "--project-dir": self.project_dir,
            "--profiles-dir": self.profile.path.parent.resolve(),
            "--profile": self.profile.name,
            "--target": self.profile.target_name,
            "--target-path": self.output_dir,
            # Core and Fusion have no common word for writing no log.
            "--log-level-file": "error",
            "--log-format": "text",
            "--vars": yaml.safe_dump(dict(self.vars), default_flow_style=True),
        }
        words = [str(word) for pair in options.items() for word in pair]
        # The log is thrown away, as dbt's errors may quote the profile.
        with TemporaryDirectory(prefix="dq-dbt-log-", ignore_cleanup_errors=True) as log_path:
            finished = subprocess.run(
                [executable, command, *words, "--log-path", log_path, *arguments],
                cwd=self.project_dir,
                env={**self.env, "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        if finished.returncode:
            output = re.sub(r"\x1b\[[\d;]*m(\d\d:\d\d:\d\d +)?", "", finished.stdout + finished.stderr)
            output = redact(_PYTHON_FRAMES.sub("", output), self.secrets).strip()[-3000:]
            raise ProjectError(
                f"dbt {command} failed:\n{output or f'It ended with status {finished.returncode}.'}"
            )
        return finished.stdout
