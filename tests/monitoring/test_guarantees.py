"""Whatever is loaded, spoilt, repaired and run, in whatever order, a green mark rests on a measurement."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import dq_dagster
from tests.support.orders import DAYS, between, days_of
from tests.support.site import day

FAULTS = {
    "nulls": "update orders set amount = null where {}",
    "lost": "delete from orders where {}",
    "doubled": "insert into orders select * from orders where {}",
}
faults, ages = st.sampled_from(sorted(FAULTS)), st.integers(1, 6)


def days_in(window):
    return range((window.start.date() - day(0)).days, (window.end.date() - day(0)).days)


class DailyLife(RuleBasedStateMachine):
    def __init__(self, orders):
        super().__init__()
        self.orders = orders
        orders.configure(rules=[{"metric": "nulls_count", "column": "amount", "max": 0}])
        orders.sql("create table sound as select * from orders")
        self.spoilt = set()
        self.judged = set(range(DAYS))
        #: By incident, the days that it has called wrong and that have not been measured sound since.
        self.owed = {}

    @rule(days=st.integers(1, 3), fault=st.none() | faults)
    def load(self, days, fault):
        self.orders.load(days)
        loaded = between(self.orders.today - days, self.orders.today - 1)
        self.orders.sql(f"insert into sound select * from orders where {loaded}")
        if fault:
            self.spoil(fault, days)

    @rule(fault=faults, age=ages)
    def spoil(self, fault, age):
        self.orders.sql(FAULTS[fault].format(between(self.orders.today - age)))
        self.spoilt.add(self.orders.today - age)

    @precondition(lambda self: self.spoilt)
    @rule(all_days=st.booleans())
    def repair(self, all_days):
        for offset in sorted(self.spoilt)[0 if all_days else -1 :]:
            self.orders.sql(f"delete from orders where {between(offset)}")
            self.orders.sql(f"insert into orders select * from sound where {between(offset)}")
            self.spoilt.remove(offset)

    @rule()
    def run_while_the_table_is_away(self):
        self.orders.sql("alter table orders rename to away")
        assert self.check(self.orders.run()).status == "error"
        self.orders.sql("alter table away rename to orders")

    @rule(age=ages, days=st.integers(1, 2))
    def backfill(self, age, days):
        first = self.orders.today - age
        self.check(self.orders.backfill(first, min(first + days, self.orders.today) - 1))

    @rule(by_interval=st.booleans())
    def run(self, by_interval):
        today = self.orders.today
        self.check(self.orders.run(data_interval=(day(today - 1), day(today)) if by_interval else None))
        assert self.judged == set(range(today))

    def check(self, table):
        statuses = {at: w.status for at, w in zip(days_of(table), table.windows, strict=True) if w.record}
        self.judged |= statuses.keys()
        assert {
            at for at, status in statuses.items() if status in ("pass", "learning")
        } & self.spoilt == set()

        for incident in dq_dagster.read_incidents(**self.orders.site.options(), resolved=True):
            owed = self.owed.setdefault(incident.id, set())
            problems = [p for p in (*incident.problems, *incident.ended) if p.finding.kind != "error"]
            owed |= {at for problem in problems for window in problem.wrong for at in days_in(window)}
            owed -= statuses.keys() - self.spoilt
            assert incident.ended_as != "mended" or not owed
        return table


def test_no_ended_window_goes_unjudged_and_nothing_is_mended_unless_it_was_measured_right(new_orders):
    run_state_machine_as_test(
        lambda: DailyLife(new_orders()), settings=settings(max_examples=3, stateful_step_count=18)
    )
