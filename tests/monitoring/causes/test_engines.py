"""A table so small that every stand-in reads it quickly."""

from tests.support.site import day


def test_several_findings_of_several_kinds_share_their_queries(site):
    site.sql(f"""
        create table sales as
        select date '{day(0)}' + n * interval '30 minutes' as ts,
            case when n >= 192 and n % 3 = 2 then 0 else n end as id,
            case n % 3 when 0 then 'it''s' when 1 then 'web' end as channel, n % 2 = 0 as is_paid,
            case when n between 144 and 191 and n % 3 = 0 then null
                 when n >= 192 and n % 2 = 0 then 0.5 else 50 + n % 7 end as amount
        from generate_series(0, 239) numbers(n)""")
    rules = [
        {"metric": "nulls_count", "column": "amount", "max": 0},
        {"metric": "min", "column": "amount", "min": 1},
        {"metric": "duplicate_rows", "column": "id", "max": 0},
    ]
    site.monitor("sales", time_filter="ts", metrics_groups=[], rules=rules)
    table = site.run_day(3, 2)
    assert table.notes == ()
    assert {finding.metric: [cause.where for cause in finding.causes] for finding in table.findings} == {
        "nulls_count": [{"channel": "it's"}],
        "min": [{"is_paid": "true"}],
        "duplicate_rows": [{"channel": None}],
    }
