"""A table of orders that is loaded day by day, and whose past can be tampered with."""

from tests.support.site import day

#: How many days the table holds when its first run takes place.
DAYS = 45


def between(first, last=None):
    """The SQL condition for the rows of some days, the last included."""
    return f"placed_at >= '{day(first)}' and placed_at < '{day((first if last is None else last) + 1)}'"


def found(table, kind=None):
    """(day, kind, column, metric) of a result's findings."""
    return [
        ((f.window_start.date() - day(0)).days, f.kind, f.column, f.metric)
        for f in table.findings
        if kind in (None, f.kind)
    ]


def days_of(table):
    return [(window.start.date() - day(0)).days for window in table.windows]


class Orders:
    """About 400 rows a day. `today` is the first day that has not been loaded, and the clock of each run."""

    def __init__(self, site, days=DAYS, **settings):
        self.site, self.today, self._last_id = site, 0, 0
        site.sql(
            "create table orders (id bigint, placed_at timestamp, amount float8, status text, paid_at date)"
        )
        self.configure(**settings)
        self.load(days)

    def configure(self, **settings):
        self.site.monitor("orders", **{"time_filter": "placed_at", **settings})

    def load(self, days=1, **columns):
        offsets, self.today = range(self.today, self.today + days), self.today + days
        self.add({offset: 390 + offset * 37 % 21 for offset in offsets}, **columns)

    def add(self, counts, amount="20 + (n * 7919 % 6007) / 100.0", status="'new'", placed_at="moment"):
        """Add rows to days, with ids that go on from the last. The columns are given as SQL."""
        sizes = []
        for offset, count in counts.items():
            sizes.append(f"(timestamp '{day(offset)}', {count}, {self._last_id})")
            self._last_id += count
        self.site.sql(f"""
            insert into orders
            select n, {placed_at}, {amount}, {status}, null from (
              select base + i as n, midnight + (i * 86000 / size) * interval '1 second' as moment
              from (values {", ".join(sizes)}) days(midnight, size, base),
                   generate_series(1, {max(counts.values())}) numbers(i)
              where i <= size) made""")

    def sql(self, statement):
        return self.site.sql(statement)

    def run(self, **options):
        [table] = self.site.run(as_of=f"{day(self.today)}T06:00", **options).tables
        return table

    def backfill(self, first, last):
        return self.run(start=day(first), end=day(last + 1))

    def next_day(self, **options):
        self.load()
        return self.run(**options)

    def stored_rows(self, first, last):
        values = self.site.metrics(start=day(first), end=day(last + 1))
        return [v.value for v in values if v.metric == "row_count" and v.dimension is None]
