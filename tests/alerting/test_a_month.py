"""A month of daily loads, with every message that the table's owners get."""

import dq_dagster
from tests.support.alerts import incidents
from tests.support.orders import Orders, between

CENTS = "2000 + n * 7919 % 6007"
ALERT = "[dev] orders needs attention"
MOVED_ON = "[dev] new loads of orders are fine, but earlier ones are not"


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


def recovery(number, trouble):
    heading = f"orders: recovered (incident {number})"
    return ["[dev] orders recovered", heading, "It passed when measured again.", f"Was: {trouble}"]


def moving_on(number, still_wrong, *troubles):
    heading = f"orders: still wrong in earlier windows (incident {number})"
    return [MOVED_ON, heading, f"New loads are fine; {still_wrong}.", *troubles]


def test_a_month_of_daily_loads(duck, pager, web):
    month = Month(duck, pager, web)
    orders = month.orders
    assert month.days() == []

    # Half of Tuesday's batch is a day late.
    late = "Tue 24 Feb 2026: 200 rows; 311 to 599 are usual"
    assert month.days(rows=200) == [ALERT, "orders: error (incident 1)", late]
    orders.add({orders.today - 1: 200})
    assert month.days(2) == recovery(1, late)

    # Nothing runs at the weekend, and Friday's amounts are missing until Monday.
    orders.load(amount="null")
    orders.load()
    friday = "Fri 27 Feb 2026: amount is null in 100% of rows; 0% to 1.01% is usual"
    assert month.days() == [
        "[dev] orders had trouble in earlier windows",
        "orders: found in earlier windows (incident 2)",
        friday,
        "New loads are fine; 27 Feb is still unusual.",
    ]
    orders.sql("update orders set amount = 20 + (id * 7919 % 6007) / 100.0 where amount is null")
    assert month.days(2) == recovery(2, friday)

    # A promotion triples one day's orders.
    sale = "Wed 4 Mar 2026: 1,200 rows; 336 to 595 are usual"
    assert month.days(rows=1200) == [ALERT, "orders: error (incident 3)", sale]
    assert month.days() == moving_on(3, "4 Mar is still unusual", sale)
    assert month.expect("the spring sale") == [
        "[dev] the change in orders is expected",
        "orders: marked expected (incident 3)",
        "ana marked it expected: the spring sale.",
        sale,
        "It counts as a one-off, so what is usual stays as it was.",
    ]
    assert month.days(2) == []

    # A full refresh with new code raises the prices of eleven past days.
    orders.sql(f"update orders set amount = amount * 1.21 where {between(38, 48)}")
    orders.configure(blocking=True, node={"raw_code": "select * from orders_with_vat"})
    restated = "avg of amount for 12 Feb was 49.9, and is 60.4 now. 10 more windows changed too"
    why = "Why: orders changed since the last good window, and that can alter amount"
    assert month.days() == [ALERT, "orders: error (incident 4)", restated, why]
    assert month.days(2) == moving_on(4, "12 to 22 Feb still differ from what was first measured", restated)

    # A column is renamed by mistake, and renamed back.
    orders.sql("alter table orders rename status to state")
    renamed = ["column status was removed (VARCHAR)", "column state was added (VARCHAR)"]
    assert month.days(2) == [ALERT, "orders: warning (incident 5)", *renamed]
    orders.sql("alter table orders rename state to status")
    assert month.days(2) == []

    # Amounts come in cents for ten days, one of which is short as well.
    cents = "amount averages 4,999; 41.3 to 58.8 is usual (also its max and stddev)"
    usual = "41.3 to 58.7 was usual before 15 Mar"
    assert month.days(amount=CENTS) == [ALERT, "orders: error (incident 6)", f"Sun 15 Mar 2026: {cents}"]
    assert month.days(5, amount=CENTS) == [
        "[dev] is the lasting change in orders expected?",
        "orders: error, still open (incident 6)",
        f"Sun 15 Mar 2026 and 2 more windows: {cents}. Last, Tue 17 Mar 2026: amount averages 4,993; {usual}",
        "This change has lasted. Is it expected? It stays open until it is mended or someone says so.",
    ]
    short = "Sat 21 Mar 2026: 150 rows; 338 to 587 are usual"
    assert month.days(rows=150, amount=CENTS) == [ALERT, "orders: new error (incident 6)", short]
    assert (month.days(3, amount=CENTS), month.result.status) == ([], "fail")
    orders.sql("update orders set amount = amount / 100 where amount > 1000")
    later = usual.replace("58.7", "58.8")
    assert month.days() == moving_on(
        6,
        "21 Mar is still short",
        short,
        f"Was: Sun 15 Mar 2026 and 9 more windows: {cents}. Last, Tue 24 Mar 2026: amount averages 5,006; {later}",
    )

    endings = [incident.ended_as for incident in incidents(duck, resolved=True)]
    assert endings == ["mended", "mended", "expected", "moved_on", "mended", "moved_on"]
