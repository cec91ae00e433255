"""A table of orders with one fault on each of several days."""

from tests.support.site import day, literal

ODD_NAME = "it's \\ <b>"
#: The days of the faults. The first four weeks have none.
OUTAGE, NULLS, DOLLARS, EVEN, GAP, REPEATS, RATE, WEEKEND, QUIET = 28, 29, 30, 31, 32, 35, 36, 33, 37
DAYS = 38
METRICS = {
    "table": [
        {"refund_rate": {"sql": "100.0 * sum(refunded) / nullif(sum(items), 0)"}},
        {"spread": {"sql": "max(amount) - min(amount)"}},
    ]
}


def build(site):
    """720 orders a day, from 06:00 on. Businesses place none at the weekend."""
    site.sql(f"""
        create table orders as
        with drawn as (
            select d, n, d * 720 + n as id,
                date '{day(0)}' + d * interval '1 day' + (21600 + (n * 241 + d) % 720 * 90) * interval '1 second' as ts,
                case n % 4 when 0 then 'DE' when 1 then 'FR' when 2 then {literal(ODD_NAME)} else 'US' end as country,
                case cast(floor(n / 4.0) as int) % 3 when 0 then 'ios' when 1 then 'web' end as app,
                cast(floor(n / 12.0) as int) % 5 as store,
                case when n % 7 < 2 then 'business' else 'retail' end as "Buyer Type",
                'user' || n % 11 || '@example.com' as contact,
                500 + (n * 37 + d * 11) % 101 as amount
            from generate_series(0, {DAYS - 1}) days(d), generate_series(0, 719) numbers(n)
        ),
        twice as (select * from drawn union all select * from drawn where d = {REPEATS} and country = 'FR')
        select id, ts, country, app, store, "Buyer Type", contact,
            case when d = {NULLS} and country like 'it%' then null
                 when d = {DOLLARS} and store = 3 then floor(amount / 100.0) else amount end as amount,
            10 as items,
            case when d = {RATE} and app = 'web' then 4 when n % 13 = 0 then 1 else 0 end as refunded
        from twice
        where not (d = {OUTAGE} and country = 'DE' and app is null)
            and not (d in ({EVEN}, {WEEKEND}) and n % 11 < 5)
            and not (d = {GAP} and extract(hour from ts) between 9 and 12)
            and not (d % 7 > 4 and "Buyer Type" = 'business')
            and (n + d) % 97 > d % 3""")
