"""A small pipeline whose models are views, so that a change of their code changes their rows."""

import re

from tests.support.site import day

STAGING = 'select "at", id, amount as cents, country from {{ ref("raw") }}'
MART = 'select "at", id, cents as total, country from {{ ref("stg") }}'
RULES = [{"metric": "max", "column": "total", "max": 100}, {"metric": "row_count", "min": 5}]


class Pipeline:
    """raw, stg and mart, with 10 rows on each of 6 days. Only the mart is monitored, and only by rules."""

    def __init__(self, site):
        self.site = site
        site.daily("raw", [10] * 6)
        site.monitor("raw", monitored=False)
        self.model("stg", STAGING)
        self.model("mart", MART, rules=RULES)

    def model(self, name, code, *, built=None, rules=None, node=None):
        """Write a model and build it. `built` is its SQL, where the code has Jinja other than `ref`."""
        site, reference = self.site, re.compile(r'\{\{ ref\("(\w+)"\) \}\}')
        site.write(f"models/{name}.sql", code)
        select = reference.sub(r"\1", built or code)
        site.sql(f"create or replace view {name} as {select}")
        node = {
            "raw_code": code,
            "original_file_path": f"models/{name}.sql",
            "depends_on": {"nodes": [f"model.shop.{parent}" for parent in reference.findall(code)]},
            **(node or {}),
        }
        self.watch(name, rules, node)

    def watch(self, name, rules, node=None):
        settings = (
            {"time_filter": "at", "rules": rules, "metrics_groups": []} if rules else {"monitored": False}
        )
        config = (node or {}).pop("config", {})
        self.site.monitor(name, node=node, **settings)
        self.site.nodes[f"model.shop.{name}"]["config"] |= config

    def macro(self, name, body):
        source = f"{{% macro {name}(x) %}}{body}{{% endmacro %}}"
        self.site.macro(source)
        self.site.macros[f"macro.shop.{name}"]["original_file_path"] = "macros/all.sql"
        self.site.write(
            "macros/all.sql", "\n\n".join(macro["macro_sql"] for macro in self.site.macros.values())
        )

    def spoil(self, offset, change="amount = 1000"):
        self.site.sql(f"""update raw set {change} where "at"::date = '{day(offset)}'""")

    def run(self, offset, days=1, **options):
        """The mart's findings in these days."""
        result = self.site.run(start=day(offset), end=day(offset + days), **options)
        assert not [note for table in result.tables for note in table.notes if "Causes" in note]
        return [f for f in result.findings if f.table == "mart" and f.window_start.date() >= day(offset)]

    def causes(self, offset, kind, **options):
        [finding] = self.run(offset, **options)
        return [cause for cause in finding.causes if cause.kind == kind]

    def commit(self, subject):
        """Returns the commit's short hash."""
        self.site.git("init")
        self.site.git("add", "*.sql", "dbt_project.yml")
        self.site.git("commit", "--no-gpg-sign", "-m", subject)
        return self.site.git("log", "-1", "--format=%h").strip()
