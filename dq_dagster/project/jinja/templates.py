"""dbt's Jinja, in a sandbox: for profiles, vars and macros."""

import ast
import datetime
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import yaml

from dq_dagster.errors import DqError, SettingsError
from dq_dagster.project.environment import EnvVars
from dq_dagster.project.files import parse_yaml

if TYPE_CHECKING:
    from jinja2 import Environment

REQUIRED: Any = object()
_SECRET_PREFIX = "DBT_ENV_SECRET"
#: The characters, items or bits that one `*` or `**` may make.
MAX_PRODUCT_SIZE = 1_000_000
#: The turns of loops and the calls that one template may make, with all the macros that it calls.
MAX_STEPS = 1_000_000
#: dbt's filters that make a value of text, each with the types that it may give. An empty tuple allows any.
_NATIVE_TYPES = {"as_number": (int, float), "as_bool": (bool,), "as_native": ()}

_steps: ContextVar[Iterator[int]] = ContextVar("dq_jinja_steps")


class JinjaFailed(SettingsError):
    """A template could not be rendered. The message may quote the template."""


@cache
def environment() -> "Environment":
    """The sandboxed Jinja environment. Its templates must be rendered inside `counting_steps`."""
    from jinja2 import StrictUndefined, nodes
    from jinja2.sandbox import SandboxedEnvironment

    class MissingKeysAreFalse(StrictUndefined):
        """As in dbt, `{% if config.option %}` works. Printing a missing value is still an error."""

        def __bool__(self) -> bool:  # type: ignore[override]
            return False

    class Sandbox(SandboxedEnvironment):
        intercepted_binops = frozenset({"*", "**"})

        def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
            if _product_size(operator, left, right) > MAX_PRODUCT_SIZE:
                raise OverflowError(f"the result of {operator} would be over {MAX_PRODUCT_SIZE:,} long")
            return super().call_binop(context, operator, left, right)

        def call(self, context: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            _take_step()
            return super().call(context, function, *arguments, **keywords)

        def compile(self, source: Any, *arguments: Any, **keywords: Any) -> Any:
            tree = self.parse(source)
            for loop in list(tree.find_all(nodes.For)):
                loop.iter = nodes.Filter(loop.iter, "dq_counted", [], [], None, None, lineno=loop.lineno)
            tree.set_environment(self)
            return super().compile(tree, *arguments, **keywords)

    sandbox = Sandbox(undefined=MissingKeysAreFalse, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
    sandbox.filters.update(dict.fromkeys(("as_text", *_NATIVE_TYPES), lambda value: value))
    sandbox.filters.update(dq_counted=_counted, is_list=lambda value: isinstance(value, list))
    return sandbox


@cache
def _native_environment() -> "Environment":
    """An environment whose templates give each expression's value, and not its text."""
    from jinja2.nativetypes import NativeCodeGenerator

    native = environment().overlay()
    native.code_generator_class = NativeCodeGenerator
    markers = {name: partial(_Literal.mark, name) for name in _NATIVE_TYPES}
    native.filters = {**native.filters, **markers, "as_text": str}
    return native


class _Literal(str):
    """Text that a filter such as `as_number` has marked. It is converted if it is all that the template gives."""

    filter_name: str

    @classmethod
    def mark(cls, filter_name: str, value: Any) -> "_Literal":
        marked = cls(value)
        marked.filter_name = filter_name
        return marked

    def convert(self) -> Any:
        value, types = _read_literal(str(self)), _NATIVE_TYPES[self.filter_name]
        if types and type(value) not in types:
            raise ValueError(f"{self.filter_name} was given a value that is not of that type")
        return value


@contextmanager
def counting_steps() -> Iterator[None]:
    """Limit the steps that templates may take. A template that another one renders shares that one's count."""
    token = _steps.set(_steps.get(itertools.count()))
    try:
        yield
    finally:
        _steps.reset(token)


def _take_step() -> None:
    if next(_steps.get()) >= MAX_STEPS:
        raise OverflowError(f"it made more than {MAX_STEPS:,} turns of loops and calls")


def _counted(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _take_step()
        yield item


def _product_size(operator: str, left: Any, right: Any) -> int:
    if isinstance(left, int) and isinstance(right, int):
        return left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
    repeated, times = (right, left) if isinstance(left, int) else (left, right)
    return len(repeated) * times if isinstance(repeated, Sized) and isinstance(times, int) else 0


def env_var(env: EnvVars, name: str, default: Any = REQUIRED) -> Any:
    if name in env:
        return env[name]
    if default is REQUIRED:
        raise SettingsError(f"the environment variable {name} is not set.")
    return default


def public_env_var(env: EnvVars, name: str, default: Any = REQUIRED) -> Any:
    if name.startswith(_SECRET_PREFIX):
        raise SettingsError(f"{name} is a secret, which dbt allows only in profiles.yml and packages.yml.")
    return env_var(env, name, default)


def secret_env_values(env: EnvVars) -> tuple[str, ...]:
    return tuple(value for name, value in env.items() if name.startswith(_SECRET_PREFIX))


def base_context(var: Callable[..., Any], env: EnvVars) -> dict[str, Any]:
    import pytz

    def public(module: ModuleType) -> dict[str, Any]:
        # A module's own imports would lead out of the sandbox.
        return {
            name: value
            for name, value in vars(module).items()
            if not name.startswith("_") and not isinstance(value, ModuleType)
        }

    modules = {module.__name__: public(module) for module in (datetime, itertools, re)}
    modules["pytz"] = {"timezone": pytz.timezone, "utc": pytz.utc, "UTC": pytz.utc}
    return {
        # Unlike a partial, a lambda has no attribute through which a template could read all the variables.
        "env_var": lambda name, default=REQUIRED: env_var(env, name, default),
        "var": var,
        "modules": modules,
        "fromjson": partial(_convert, json.loads),
        "tojson": partial(_convert, json.dumps),
        "fromyaml": partial(_convert, parse_yaml),
        "toyaml": partial(_convert, partial(yaml.safe_dump, sort_keys=False)),
        "set": partial(_convert, set),
        "set_strict": set,
        "zip": zip,
        "zip_strict": zip,
        "local_md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
    }


def _convert(function: Callable[..., Any], value: Any, default: Any = None, **options: Any) -> Any:
    """Convert a value, or give the default if that fails, as dbt's converters do."""
    try:
        return function(value, **options)
    except (ValueError, TypeError, DqError):
        return default


def render(value: Any, context: Callable[[], Mapping[str, Any]]) -> Any:
    """Render every string in a YAML value. The context is made only if there is Jinja to render."""
    if isinstance(value, Mapping):
        return {key: render(item, context) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, context) for item in value]
    if not isinstance(value, str) or ("{{" not in value and "{%" not in value):
        return value
    with _rendering():
        text = environment().from_string(value).render(context())
    if re.search(r"\|\s*as_(number|bool|native)", value) or text.lstrip().startswith(("[", "{")):
        return _read_literal(text)
    return text


def render_natively(template: str, context: Callable[[], Mapping[str, Any]]) -> Any:
    """Render one string as dbt renders a profile's: a template that is one expression gives that expression's value."""
    # Jinja also drops a comment, and the line break at the end.
    if not re.search(r"\{[{%#]|\n", template):
        return template
    with _rendering():
        parts = list(_native_environment().from_string(template).generate(context()))
        # Printing a name that is not defined raises the error.
        text = "".join(map(str, parts))
        if len(parts) != 1:
            return text
        return parts[0].convert() if isinstance(parts[0], _Literal) else parts[0]


@contextmanager
def _rendering() -> Iterator[None]:
    try:
        with counting_steps():
            yield
    except DqError:
        raise
    except Exception as error:  # noqa: BLE001 - a template can raise whatever Python can
        raise JinjaFailed(f"its Jinja failed: {str(error).rstrip('.')}.") from None


def _read_literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.strip())
    return text
