"""Input past a stated limit is refused by a process that has little memory and little processor time."""

import json
import resource
import subprocess

import pytest

import dq_dagster
from dq_dagster import ProjectError, SettingsError
from dq_dagster.project.files import parse_yaml
from dq_dagster.project.jinja import templates
from tests.support.site import day

#: Room for the libraries, and far less than any of these inputs would need.
MEGABYTES, CPU_SECONDS = 900, 20

ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
EXCESSIVE_YAML = {
    "aliases": (ALIASES, "aliases are written out"),
    "an alias of itself": ("a: &a [*a]\n", "aliases are written out"),
    "nesting": ("a: " + "[" * 200_000 + "]" * 200_000, " nest"),
    "block nesting": ("".join(f"{' ' * n}a:\n" for n in range(101)), "more than 100 levels deep"),
    "size": ("# " + "x" * 11_000_000, "larger than 10 MB"),
}


def refusal(site, *arguments, command=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEGABYTES * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    finished = subprocess.run(
        command or site.command(*arguments), capture_output=True, text=True, preexec_fn=cap, check=False
    )
    assert finished.returncode == 2, finished.stderr
    assert "Traceback" not in finished.stderr
    return finished.stdout + finished.stderr


@pytest.fixture
def orders(duck):
    duck.daily("orders", [5] * 3)
    duck.monitor("orders", time_filter="at")
    return duck


@pytest.mark.parametrize("file", ["dbt_project.yml", "profiles.yml"])
@pytest.mark.parametrize("excess", EXCESSIVE_YAML)
def test_excessive_yaml(orders, file, excess):
    text, message = EXCESSIVE_YAML[excess]
    orders.write(file, (orders.folder / file).read_text() + text)
    assert message in refusal(orders, "run")


def test_excessive_vars(orders):
    assert "--vars must be" in refusal(orders, "run", "--vars", ALIASES)


def test_ordinary_aliases_are_read():
    assert parse_yaml("base: &base {a: 1}\none: {<<: *base, b: 2}")["one"] == {"a": 1, "b": 2}


def test_a_huge_manifest_is_not_read(orders):
    command = orders.command("run")
    with (orders.folder / "manifest.json").open("ab") as manifest:
        manifest.truncate(1001 * 2**20)
    assert "larger than 1,000 MB" in refusal(orders, command=command)


def test_a_deeply_nested_manifest(orders):
    command = orders.command("run")
    orders.write("manifest.json", "[" * 1_000_000)
    assert "is not valid JSON" in refusal(orders, command=command)


def test_too_many_windows(orders):
    orders.monitor("orders", time_filter="at", time_gradient="hour")
    assert "more than 50,000 hours" in refusal(orders, "run", "--start", "1900-01-01", "--end", day(0))


def test_too_many_dimension_values(orders):
    orders.monitor("orders", time_filter="at", dimensions=["id"], max_dimension_values=10**9)
    assert "less than or equal to 1000" in refusal(orders, "run")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("'x' * 10 ** 11", "would be over 1,000,000 long"),
        ("10 ** 11 * [0]", "would be over 1,000,000 long"),
        ("9 ** (9 ** 10)", "would be over 1,000,000 long"),
        ("range(10 ** 11) | list", "Range too big"),
        ("env_var.__globals__", "unsafe"),
        ("modules.re.functools", "has no attribute"),
    ],
)
def test_jinja_is_sandboxed(orders, template, message):
    orders.configure(vars={"dq:where": "{{ " + template + " }}"})
    assert message in refusal(orders, "run")


@pytest.mark.parametrize(
    "endless",
    [
        "{% for a in modules.itertools.count() %}{% endfor %}",
        "{% set n = range(9999) %}{% for a in n %}{% for b in n %}{% for c in n if c < 0 %}"
        + "{% endfor %}" * 3,
    ],
)
def test_jinja_that_would_not_end(orders, endless):
    orders.macro("{% macro re_data_metric_slow(context) %}" + endless + "1{% endmacro %}")
    orders.monitor("orders", time_filter="at", metrics={"table": ["slow"]})
    assert "1,000,000 turns of loops and calls" in " ".join(refusal(orders, "run").split())


def test_calls_count_as_loops_do_and_each_template_has_its_own_count(monkeypatch):
    monkeypatch.setattr(templates, "MAX_STEPS", 100)
    tree = "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n else 'x' }}{% endmacro %}{{ m(DEPTH) }}"
    assert templates.render([tree.replace("DEPTH", "5")] * 3, dict) == ["x" * 32] * 3
    with pytest.raises(SettingsError, match="more than 100 turns"):
        templates.render(tree.replace("DEPTH", "60"), dict)


def test_a_counted_loop_is_an_ordinary_one():
    loop = "{% for a in 'xyz' %}{{ a }}{{ loop.revindex }}{{ ',' if not loop.last }}{% endfor %}"
    assert templates.render(loop + "{% for a in [] %}{% else %}!{% endfor %}", dict) == "x3,y2,z1!"


@pytest.mark.parametrize(
    ("version", "dbt", "fix"),
    [
        ("v12", "1.8.0", None),
        ("v20", "2.0.0", None),
        ("v11", "1.7.4", "1.8 or later"),
        ("v13", "3.0", "Upgrade"),
    ],
)
def test_manifest_formats(orders, version, dbt, fix):
    options = orders.options()
    manifest = json.loads(options["manifest"].read_text())
    schema = f"https://schemas.getdbt.com/dbt/manifest/{version}.json"
    manifest["metadata"] |= {"dbt_schema_version": schema, "dbt_version": dbt}
    orders.write("manifest.json", json.dumps(manifest))
    if fix:
        with pytest.raises(ProjectError, match=f"format {version}, from dbt {dbt}.*{fix}"):
            dq_dagster.monitor(**options)
    else:
        assert dq_dagster.monitor(**options, start=day(0), end=day(1)).tables[0].status == "learning"
