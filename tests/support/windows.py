"""Short views of a result's windows, and of what was stored for them."""


def starts(table):
    return [window.start.isoformat() for window in table.windows]


def dates(table):
    return [str(window.start.date()) for window in table.windows]


def stored(site, metric="row_count", **options):
    return [item.value for item in site.metrics(**options) if item.metric == metric and item.column is None]
