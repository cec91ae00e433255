"""Asking git which commit made a change, and what a file held before a branch began."""

import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

_MOST_COMMITS = 10
_TIMEOUT_SECONDS = 5
#: The first of these that exists is taken for the branch that production runs.
_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


class Commit(NamedTuple):
    short_hash: str
    subject: str


class Commits:
    """The commits of the repository that holds a folder. Each question is put to git once."""

    def __init__(self, directory: Path) -> None:
        self._ask = cache(partial(_ask_git, directory))

    def find(self, file: str, has_change: Callable[[str], bool]) -> Commit | None:
        """The commit that brought a change into a file. `has_change` tells whether a text of the file has it.

        None unless git has the file both with the change and, just before, without it. So it is None outside a
        repository, for an edit that is not committed, and where a shallow clone ends too soon.
        """
        options = (f"--max-count={_MOST_COMMITS}", "--topo-order", "--no-show-signature", "--format=%h %s")
        found = None
        for line in filter(None, (self._ask("log", *options, "--", file) or "").split("\n")):
            short_hash, _, subject = line.partition(" ")
            text = self._ask("show", f"{short_hash}:./{file}")
            if text is None:
                break
            if not has_change(text):
                return found
            found = Commit(short_hash, subject)
        return None

    def read_before_branching(self, file: str) -> str | None:
        """A file's text where the present branch left the main one. None if git does not have that."""
        if self._ask("rev-parse", "HEAD") is None:
            return None
        fork = next(filter(None, (self._ask("merge-base", "HEAD", main) for main in _MAIN_BRANCHES)), None)
        return fork and self._ask("show", f"{fork.strip()}:./{file}")


def _ask_git(directory: Path, *arguments: str) -> str | None:
    try:
        return subprocess.run(
            ["git", "--literal-pathspecs", *arguments],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_TIMEOUT_SECONDS,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return None
