"""The review of one pair of builds: what the page may ask for, and the work behind each request."""

import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dq_dagster.diffing.checklist.approvals import FEW_ROWS, fingerprint, request_for
from dq_dagster.diffing.checklist.checks import Each, check_result
from dq_dagster.diffing.checklist.file import Check
from dq_dagster.diffing.compare.verdicts import MORE_TO_PROFILE
from dq_dagster.diffing.comparison import Comparison
from dq_dagster.diffing.options import TABLE_DIFFS, DiffRequest
from dq_dagster.diffing.results import DiffResult, ModelDiff
from dq_dagster.diffing.run import Selection, chosen_tables, run_diff
from dq_dagster.errors import ProjectError
from dq_dagster.project.artifacts.manifest import reachable
from dq_dagster.rendering.diff.markdown import diff_markdown
from dq_dagster.web.review import views
from dq_dagster.web.review.jobs import Board, Job, Jobs
from dq_dagster.web.review.saved_checks import SavedChecks, checked

#: The methods that the page calls by name.
ACTIONS = (
    *("changes", "select", "markdown", "cancel"),
    *("compare", "describe", "trace", "run", "run_saved", "add_check", "change_check"),
)
#: These need no build, so a page from before the last dbt run may still call them.
TIMELESS_ACTIONS = ("change_check",)
_RUNNING_CHECKLIST = "Running the checklist"


class Session:
    def __init__(
        self, comparison: Comparison, selection: Selection, checklist: Path | None, threads: int
    ) -> None:
        self.id = secrets.token_hex(8)
        self._comparison, self._selection, self._lineage = comparison, selection, comparison.lineage
        self._artifacts = [build.manifest_path for build in comparison.builds]
        self._artifacts.append(self._artifacts[-1].with_name("run_results.json"))
        self._built = _stamp(self._artifacts)
        self._chosen = chosen_tables(comparison, selection)
        self._saved = SavedChecks(comparison.builds.current.directory, checklist)
        self._saved_stamp: object = None
        self._catching_up = threading.RLock()
        self._models: dict[str, ModelDiff] = {}
        self._board = Board()
        self._jobs = Jobs(comparison, self._board, threads)

    @property
    def is_stale(self) -> bool:
        return _stamp(self._artifacts) != self._built

    def page(self) -> str:
        return views.review_page(self._comparison, self._selection, self._chosen, {}, session=self.id)

    def changes(self, since: int) -> dict[str, Any]:
        """What has changed on the board.

        The first call starts the comparison, so that the page is sent before any work competes with it.
        """
        # With two tabs open, an older reading of the checklist could otherwise replace a newer.
        with self._catching_up:
            if "job/overview" not in self._board and not self.is_stale:
                self._start("overview", "Comparing", self._compare)
            if (stamp := _stamp(self._saved.files)) != self._saved_stamp:
                self._saved_stamp = stamp
                self._board.put("checklist", self._saved.view())
            return {**self._board.since(since), "is_stale": self.is_stale}

    def select(self, select: str, exclude: str) -> list[str]:
        return sorted(self._lineage.select(select.split(), exclude.split()))

    def markdown(self, nodes: Sequence[str]) -> str:
        """The summary of some of the graph. A model that is still waiting is not passed over in silence."""
        graph = self._lineage.graph(self._lineage.tables.intersection(nodes))
        models = [
            self._models.get(node.id)
            or ModelDiff(node.id, node.name, node.change, "not_compared", "not finished")
            for node in graph.nodes
            if node.id in self._chosen
        ]
        models.sort(key=lambda model: model.rank)
        return diff_markdown(DiffResult(tuple(models), lineage=graph, diffs=TABLE_DIFFS))

    def cancel(self, job: str | None = None) -> None:
        self._jobs.cancel(job)

    def compare(self) -> None:
        """Start a new generation of results. Nothing that was found before is shown beside them."""
        self._refuse_if_stale()
        with self._catching_up:
            self._jobs.cancel()
            self._board.clear()
            self._models, self._saved_stamp = {}, None
            self._start("overview", "Comparing", self._compare)

    def describe(self, node: str) -> None:
        key = self._lineage.find(node)
        self._start(f"table/{key}", "Reading columns", lambda job: self._describe(job, key))

    def trace(self, node: str) -> None:
        """Find where the columns come from, in every model above and below this one."""
        lineage, key = self._lineage, self._lineage.find(node)
        related = reachable({key}, lineage.parents.__getitem__) | reachable(
            {key}, lineage.children.__getitem__
        )
        wanted = [
            other for other in sorted(related & lineage.tables) if f"origins/{other}" not in self._board
        ]

        def work(job: Job) -> None:
            job.each(
                lambda other: job.put(f"origins/{other}", views.origins_view(job.comparison, other)), wanted
            )

        self._start(f"trace/{key}", "Following the SQL", work)

    def run(self, title: str, spec: dict[str, Any]) -> str:
        return self._run(checked({**spec, "name": title}))

    def run_saved(self, entry: str | None = None) -> None:
        """One entry of the checklist, or all."""
        if entry is None:
            self._start("checklist", _RUNNING_CHECKLIST, self._run_all_saved)
        elif isinstance(check := self._saved.read().get(entry), Check):
            self._run(check)

    def add_check(self, name: str, spec: dict[str, Any]) -> None:
        entry = {"name": name, **spec}
        self._saved.add(entry)
        if f"run/{views.run_id(check := checked(entry))}" not in self._board and not self.is_stale:
            self._run(check)

    def change_check(self, entry: str, was: dict[str, Any], now: dict[str, Any] | None) -> views.View:
        self._saved.change(entry, was, now)
        return self._saved.view()

    def _start(self, name: str, title: str, work: Callable[[Job], object]) -> None:
        self._refuse_if_stale()
        self._jobs.start(name, title, work)

    def _refuse_if_stale(self) -> None:
        if self.is_stale:
            # The new build may, for one, keep other columns private.
            raise ProjectError("dbt has run since this page was loaded. Reload it when dbt has finished.")

    def _compare(self, job: Job) -> None:
        def show(model: ModelDiff) -> None:
            # Here the Profile tab has every column.
            model = replace(model, notes=tuple(note for note in model.notes if MORE_TO_PROFILE not in note))
            job.put(f"model/{model.id}", views.model_view(model, TABLE_DIFFS))
            self._models[model.id] = model

        def on_model(model: ModelDiff) -> None:
            show(model)
            job.advance(done=1)

        job.advance(total=len(self._chosen))
        request = DiffRequest(samples=FEW_ROWS)
        result = run_diff(job.comparison, self._selection, request, threads=job.threads, on_model=on_model)
        for model in result.models:
            show(model)
        job.put("summary", views.summary_view(replace(result, shows_values=False)))
        # In the same job, as most of what the checks ask has just been answered.
        job.report(title=_RUNNING_CHECKLIST, done=0, total=0, has_summary=True)
        self._run_all_saved(job)

    def _describe(self, job: Job, key: str) -> None:
        # A warehouse that cannot be reached is an error, and not a table without columns.
        _ = job.comparison.connections
        job.put(f"table/{key}", views.table_view(job.comparison, key))

    def _run(self, check: Check) -> str:
        name = views.run_id(check)
        self._start(name, check.name, lambda job: self._publish(job, check, job.each))
        return name

    def _run_all_saved(self, job: Job) -> None:
        checks = {
            views.run_id(check): check for check in self._saved.read().values() if isinstance(check, Check)
        }
        job.each(lambda check: self._publish(job, check, map), checks.values())

    def _publish(self, job: Job, check: Check, each: Each) -> None:
        result = check_result(job.comparison, check, request_for(check), each)
        view = views.run_view(views.spec_of(check), result)
        job.put(f"run/{views.run_id(check)}", {**view, "fingerprint": fingerprint(result)})
        for model in () if view["is_trial"] else result.models:
            if (first := self._models.get(model.id)) and _contradicts(model, first):
                job.put("drift", {"model": model.name})


def _contradicts(later: ModelDiff, first: ModelDiff) -> bool:
    """Whether the same question about a model has had another answer, because its tables changed meanwhile."""
    if later.rows and first.rows and later.rows != first.rows:
        return True
    if not (later.values and first.values):
        return False
    return replace(later.values, samples=()) != replace(first.values, samples=())


def _stamp(files: Iterable[Path]) -> object:
    """A value that changes whenever any of the files is written."""
    stamps = []
    for file in files:
        with suppress(OSError):
            status = file.stat()
            stamps.append((file, status.st_ino, status.st_mtime_ns, status.st_size))
    return stamps
