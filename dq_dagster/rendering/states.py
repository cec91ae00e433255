"""A table's state in words."""

import shlex

from dq_dagster.model.state import Evidence, TableState, WindowVerdict
from dq_dagster.wording.windows import window_label

_VERDICT_WORDS = {
    "pass": "passed",
    "warn": "has a warning",
    "fail": "failed",
    "error": "could not be measured",
    "learning": "was not judged",
    "skipped": "was not fully judged",
}


def word_state(state: TableState) -> list[str]:
    """The reasons for a state as sentences, worst first. Of the windows, only the worst is named."""
    told = [item for item in state.evidence if item.status != "pass"] or state.evidence
    surplus = [item for item in told if isinstance(item, WindowVerdict)][1:]
    reasons = [_word_evidence(item) for item in told if item not in surplus]
    restated = [f"{finding.message}." for finding in state.findings if finding.kind == "restated"]
    return list(dict.fromkeys(filter(None, [*reasons, *restated[:1], word_left_behind(state)])))


def word_left_behind(state: TableState) -> str | None:
    """A sentence on the earlier windows that are still wrong, such as "1 Dec is still short"."""
    return f"{'; '.join(state.still_wrong)}." if state.still_wrong else None


def word_lasting_change(state: TableState, table: str) -> str | None:
    """What a person can do about a lasting change, which never ends by itself."""
    verdicts = (item for item in state.evidence if isinstance(item, WindowVerdict) and item.is_complete)
    newest = max(verdicts, key=lambda verdict: verdict.window, default=None)
    if newest and any(finding.lasting_since for finding in newest.findings):
        return f"The change has lasted. If it is as it should be, run: dq incidents expected {shlex.quote(table)}"
    return None


def _word_evidence(item: Evidence) -> str | None:
    if not isinstance(item, WindowVerdict):
        return item.reason
    label = window_label(item.start, item.end)
    verdict = f"{label[0].upper()}{label[1:]} {_VERDICT_WORDS[item.status]}."
    return f"{verdict} {item.reason}" if item.reason else verdict
