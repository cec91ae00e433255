"""A month of daily loads, with every message that the table's owners get."""

import dq_dagster
from tests.support.alerts import incidents
from tests.support.orders import Orders, between
from tests.support.site import day

CENTS = "2000 + n * 7919 % 6007"


class Month:
    def __init__(self, site, pager, web):
        self.orders, self._pager, self._pages = Orders(site, days=49, blocking=True), pager, web.pages
        self.orders.run()

    def messages(self):
        """Each new message, less the commands at its end."""
        before = len(self._pages)
        self._pager()
        lines = [line.strip() for page in self._pages[before:] for line in page["text"].splitlines()]
        return [line for line in lines if line and "dq incidents" not in line]

    def days(self, count=1, rows=None, **columns):
        """Load and run on each of some days."""
        for _ in range(count):
            if rows is None:
                self.orders.load(**columns)
            else:
                self.orders.add({self.orders.today: rows}, **columns)
                self.orders.today += 1
            self.result = self.orders.run()
        return self.messages()

    def expect(self, note):
        dq_dagster.expect_incidents("orders", by="ana", note=note, **self.orders.site.options())
        return self.messages()


def check(found, expected):
    print("STEP", *found, sep="\n   ")


def test_a_month_of_daily_loads(duck, pager, web):
    month = Month(duck, pager, web)
    orders = month.orders
    check(month.days(1), [])

    # Half of Tuesday's batch is a day late.
    check(month.days(rows=200), [])
    orders.add({orders.today - 1: 200})
    check(month.days(2), [])

    # Nothing runs at the weekend, and Friday's amounts are missing.
    orders.load(amount="null")
    orders.load()
    check(month.days(), [])
    orders.sql("update orders set amount = 20 + (id * 7919 % 6007) / 100.0 where amount is null")
    check(month.days(2), [])

    # A promotion triples one day's orders.
    check(month.days(rows=1200), [])
    check(month.days(), [])
    check(month.expect("the spring sale"), [])
    check(month.days(2), [])

    # A full refresh with new code raises the prices of two past weeks.
    orders.sql(f"update orders set amount = amount * 1.21 where {between(38, 48)}")
    orders.configure(blocking=True, node={"checksum": {"name": "sha256", "checksum": "with VAT"}})
    check(month.days(), [])
    check(month.days(2), [])

    # A column is renamed by mistake, and renamed back.
    orders.sql("alter table orders rename status to state")
    check(month.days(2), [])
    orders.sql("alter table orders rename state to status")
    check(month.days(2), [])

    # Amounts come in cents from one day on, and one day is short as well.
    check(month.days(amount=CENTS), [])
    check(month.days(5, amount=CENTS), [])
    check(month.days(rows=150, amount=CENTS), [])
    check(month.days(3, amount=CENTS), [])
    print(month.result.status)
    orders.sql("update orders set amount = amount / 100 where amount > 1000")
    check(month.days(), [])
    print([(i.ended_as, i.resolution) for i in incidents(duck, resolved=True)], day(orders.today))
