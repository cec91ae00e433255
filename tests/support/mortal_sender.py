"""A drain that is killed at a given step: before a statement or a commit, or on either side of a send."""

import itertools
import os
import signal

from sqlalchemy import Engine, event

from dq_dagster.alerting.delivery import Drain
from dq_dagster.alerting.destinations.webhook import Webhook
from dq_dagster.history.outbox import Outbox
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.project.context import RunContext


def drain_until_killed(options, url, fatal_step, last_words, spare_routing):
    """As it dies it writes the key of the message that was accepted and is not yet recorded, if there is one."""
    steps, unrecorded, marked = itertools.count(), [], []
    counting = [] if spare_routing else [True]

    def step(*_):
        if counting and next(steps) == fatal_step:
            last_words.write_text("".join(unrecorded))
            os.kill(os.getpid(), signal.SIGKILL)

    class Watched(Webhook):
        def send(self, envelope):
            counting.append(True)
            step()
            super().send(envelope)
            unrecorded.append(envelope.message.key)
            step()

    def mark_sent(*arguments, original=Outbox.mark_sent):
        original(*arguments)
        marked.append(True)

    def commit(_):
        step()
        if marked:
            unrecorded.clear()
            marked.clear()

    Outbox.mark_sent = mark_sent
    event.listen(Engine, "before_cursor_execute", step)
    event.listen(Engine, "commit", commit)
    with ScreenedHistory.open(RunContext.of(**options)) as history:
        Drain(history, "dev", [Watched(url)]).deliver()
