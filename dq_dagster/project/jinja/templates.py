"""dbt's Jinja, in a sandbox: for profiles, vars and macros."""

import ast
import datetime
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dq_dagster.errors import DqError, SettingsError

if TYPE_CHECKING:
    from jinja2 import Environment

REQUIRED: Any = object()
_SECRET_PREFIX = "DBT_ENV_SECRET"
#: The characters, items or bits that one `*` or `**` may make.
MAX_PRODUCT_SIZE = 1_000_000
#: The turns of loops and the calls that one template may make, with all the macros that it calls.
MAX_STEPS = 1_000_000

_steps: ContextVar[Iterator[int]] = ContextVar("dq_jinja_steps")


class JinjaFailed(SettingsError):
    """Its message may quote the template."""


@cache
def environment() -> "Environment":
    """Its templates run inside `counting_steps`."""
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
    sandbox.filters.update(
        dict.fromkeys(("as_number", "as_bool", "as_text", "as_native"), lambda value: value)
    )
    sandbox.filters["dq_counted"] = _counted
    return sandbox


@contextmanager
def counting_steps() -> Iterator[None]:
    """A template that another one renders shares its count."""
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


def env_var(name: str, default: Any = REQUIRED) -> Any:
    if name in os.environ:
        return os.environ[name]
    if default is REQUIRED:
        raise SettingsError(f"the environment variable {name} is not set.")
    return default


def public_env_var(name: str, default: Any = REQUIRED) -> Any:
    if name.startswith(_SECRET_PREFIX):
        raise SettingsError(f"{name} is a secret, which dbt allows only in profiles.yml and packages.yml.")
    return env_var(name, default)


def secret_env_values() -> tuple[str, ...]:
    return tuple(value for name, value in os.environ.items() if name.startswith(_SECRET_PREFIX))


def base_context(var: Callable[..., Any]) -> dict[str, Any]:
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
    return {"env_var": env_var, "var": var, "modules": modules}


def render(value: Any, context: Callable[[], Mapping[str, Any]]) -> Any:
    """Render every string in a YAML value. The context is made only if there is Jinja to render."""
    if isinstance(value, Mapping):
        return {key: render(item, context) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, context) for item in value]
    if not isinstance(value, str) or ("{{" not in value and "{%" not in value):
        return value
    try:
        with counting_steps():
            text = environment().from_string(value).render(context())
    except DqError:
        raise
    except Exception as error:  # noqa: BLE001 - a template can raise whatever Python can
        raise JinjaFailed(f"its Jinja failed: {str(error).rstrip('.')}.") from None
    if re.search(r"\|\s*as_(number|bool|native)", value) or text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(text.strip())
    return text
