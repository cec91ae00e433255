"""A target in profiles.yml means what it means to dbt."""

import os
from datetime import date

import pytest
from dbt.config.renderer import ProfileRenderer
from dbt_common.context import set_invocation_context

from dq_dagster import ProjectError
from dq_dagster.project.config.profile import read_profile, secrets_in
from dq_dagster.project.jinja.templates import base_context

VARIABLES = {
    "PORT": "5439",
    "ZIP": "007",
    "FLAG": "true",
    "PYTHON_FLAG": "True",
    "JSON": '{"a": [1, null]}',
    "LIST": "['a', 1]",
    "DBT_ENV_SECRET_WORD": "[1]",
}
TEMPLATES = [
    "{{ env_var('PORT') }}",
    "{{ env_var('PORT') | int }}",
    "{{ env_var('PORT') | as_number }}",
    "{{ env_var('PORT') | int | as_text }}",
    "{{ env_var('PORT') | int }}{{ 0 }}",
    "{{ env_var('ZIP') | as_number }}-east",
    "{{ env_var('NOT_SET', 5439) }}",
    "{{ env_var('FLAG') == 'true' }}",
    "{{ env_var('PYTHON_FLAG') | as_bool }}",
    "{{ env_var('JSON') }}",
    "{{ env_var('LIST') }}",
    "{{ env_var('LIST') | as_native }}",
    "{{ env_var('FLAG') | as_native }}",
    "{{ env_var('DBT_ENV_SECRET_WORD') }}",
    "{{ fromjson(env_var('JSON')) }}",
    "{{ fromjson('no json', 'instead') }}",
    "{{ tojson({'b': 1, 'a': none}, sort_keys=true) }}",
    "{{ fromyaml('a: [1]') }}",
    "{{ toyaml({'b': 1, 'a': 2}) }}",
    "{{ local_md5('shop') }}",
    "{{ zip([1], [2]) | list }}",
    "{{ set([1, 1]) | length }}",
    "{{ 5 }}",
    "{{ '5' | as_number }}",
    "{% if env_var('FLAG') %}{{ env_var('PORT') | int }}{% endif %}",
    "{% if false %}never{% endif %}",
    "before{# a comment #}after",
    "two\nlines\n",
    "5439",
    date(2026, 1, 5),
    {"nested": ["{{ env_var('PORT') | int }}", None]},
]


@pytest.fixture
def render(duck, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)

    def render(target):
        duck.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": target}}})
        profile = read_profile(duck.folder / "profiles.yml", "shop", None, dict)
        return profile.target(lambda: base_context({}.get, os.environ))

    return render


def test_a_target_is_rendered_as_dbt_renders_it(render):
    target = {f"option_{at}": template for at, template in enumerate(TEMPLATES)} | {"password": "a{{b{%"}
    set_invocation_context(os.environ)
    ours, dbts = render(target), ProfileRenderer({}).render_data(target)

    assert {key: repr(value) for key, value in ours.items()} == {key: repr(dbts[key]) for key in target}


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ({"port": "{{ env_var('FLAG') | as_number }}"}, "'port'.*as_number was given"),
        ({"port": "{{ prot }}"}, "'prot' is undefined"),
        ({"password": "{{ env_var('NOT_SET') }}"}, "NOT_SET is not set"),
        ({"token": "a{{ horse battery }}"}, "the Jinja in 'token' failed"),
    ],
)
def test_a_template_that_fails_is_named_without_its_secret(render, target, complaint):
    with pytest.raises(ProjectError, match=complaint) as raised:
        render(target)

    assert "battery" not in str(raised.value)


@pytest.mark.parametrize(
    "path",
    [
        "host=db passwd=horse user=dq",
        "host=db password = 'horse' user=dq",
        "mysql://dq:horse@db/shop",
        "md:shop?motherduck_token=horse&saas_mode=true",
    ],
)
def test_the_secret_in_a_connection_string_is_found(path):
    assert list(secrets_in({"attach": [{"path": path}]})) == ["horse"]
