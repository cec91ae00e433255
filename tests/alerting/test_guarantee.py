"""None is lost, and one is repeated only where the sender died between sending it and recording that."""

import random
from collections import Counter

from dq_dagster.alerting.recording import Recorder
from dq_dagster.history import History
from dq_dagster.model.results import TableResult
from dq_dagster.project.context import RunContext
from tests.support import mortal_sender
from tests.support.alerts import notify
from tests.support.forks import processes

INCIDENTS, TABLES_IN_A_RUN, RUNS_BETWEEN_DRAINS = 1000, 4, 5


def test_1000_incidents_survive_kills_and_failures(duck, web, pager, store_url, tmp_path):
    kills, failures = random.Random(4), random.Random(5)
    names = [f"t{at}" for at in range(INCIDENTS)]
    for name in names:
        duck.monitor(name)
    options = {**duck.options(), "store": store_url}
    context = RunContext.of(**options)
    pager(store=store_url)
    web.on_request = lambda _: (
        failures.random() < 0.2 and (failures.choice([400, 410, 429, 500, 503]), "", {})
    )
    deaths = []

    def drain_and_die():
        last_words, url = tmp_path / "last_words", web.variables("pager")["DQ_WEBHOOK_URL"]
        # Routing has many more steps than sending, and would get nearly all the kills.
        spare_routing = kills.random() < 0.7
        arguments = (options, url, kills.randrange(20 if spare_routing else 60), last_words, spare_routing)
        sender = processes.Process(target=mortal_sender.drain_until_killed, args=arguments)
        sender.start()
        sender.join()
        assert sender.exitcode in (0, -9)
        deaths.extend([last_words.read_text()] if sender.exitcode else [])

    with History.open(context) as history:
        for number, first in enumerate(range(0, INCIDENTS, TABLES_IN_A_RUN), 1):
            with Recorder(context, history) as recorder, history.writing() as tx:
                for name in names[first : first + TABLES_IN_A_RUN]:
                    recorder.record_measurement(
                        tx, TableResult.failed(f"model.shop.{name}", name, "it is gone")
                    )
            if number % RUNS_BETWEEN_DRAINS == 0:
                drain_and_die()
    while notify(duck, store=store_url).deliveries:
        pass

    messages = {page["id"]: [incident["table"] for incident in page["incidents"]] for page in web.pages}
    assert sorted(table for tables in messages.values() for table in tables) == sorted(names)
    assert len(messages) == INCIDENTS / TABLES_IN_A_RUN
    repeats = Counter(page["id"] for page in web.pages) - Counter(list(messages))
    assert repeats == Counter(filter(None, deaths))
    assert len(deaths) > 30
    assert 0 < repeats.total() < len(deaths)
