"""Segments that a window lacks, though earlier ones had them."""

from tests.support.site import day


def test_a_silent_segment_grows_stale_until_a_rule_on_its_freshness_fails(duck):
    duck.daily("t", [4] * 6)
    duck.sql(f"""update t set country = 'NZ' where id = 0 and "at" < '{day(3)}'""")
    rule = {"metric": "freshness", "max": 86400, "per_dimension": True}
    duck.monitor("t", time_filter="at", dimensions=["country"], rules=[rule])

    for offset, days in ((3, 1.5), (5, 3.5)):
        [finding] = [finding for finding in duck.run_day(offset).findings if finding.kind == "rule"]
        assert (finding.dimension, finding.value) == ({"country": "NZ"}, days * 86400)
