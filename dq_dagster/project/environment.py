"""A project's environment variables: those of the process, and then those of its `.env` file."""

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dq_dagster.errors import ProjectError, SettingsError, nearest

EnvVars = Mapping[str, str]

#: Every variable of ours.
VARIABLES = (
    *("DQ_STORE", "DQ_WAREHOUSE", "DQ_QUERY_TIMEOUT", "DQ_DAGSTER_URL", "DQ_ALERT_ON_BRANCHES"),
    *("DQ_SLACK_WEBHOOK_URL", "DQ_SLACK_TOKEN", "DQ_SLACK_CHANNEL", "DQ_SLACK_API_URL", "DQ_WEBHOOK_URL"),
    *(
        "DQ_SMTP_URL",
        "DQ_MAIL_FROM",
        "DQ_MAIL_TO",
        "DQ_GITHUB_TOKEN",
        "DQ_GITHUB_REPOSITORY",
        "DQ_PULL_REQUEST",
    ),
)


def locate_project(
    given: str | os.PathLike[str] | None, *, dbt_runs_there: bool = False
) -> tuple[Path, EnvVars]:
    """Find a project's folder and its environment. The environment of the process is left as it is.

    dbt reads the `.env` that is nearest to where it runs. That is the working folder when a person runs it, and
    the project's folder when we or Dagster do. So both are read, and the working folder's wins.

    Args:
        given: The folder, if an option names it.
        dbt_runs_there: dbt is never run from the working folder, so that folder's `.env` does not count.
    """
    here = Path.cwd()
    of_here = None if dbt_runs_there else _find_upwards(here, ".env")
    if named := given or read_dbt_variable(ChainMap(os.environ, _read_dotenv(of_here)), "PROJECT_DIR"):
        directory = Path(named).expanduser().resolve()
    else:
        directory = (_find_upwards(here, "dbt_project.yml") or here / "dbt_project.yml").parent
    # One project's secrets are not lent to another.
    if of_here and of_here.with_name("dbt_project.yml").is_file() and of_here.parent != directory:
        of_here = None
    files = dict.fromkeys((of_here, _find_upwards(directory, ".env")))
    return directory, ChainMap(os.environ, *map(_read_dotenv, files))


@contextmanager
def exporting(env: EnvVars) -> Iterator[None]:
    """Put a project's variables into the process's, where drivers look for PGPASSWORD and the like.

    Only a process that serves one project may do so, as the command line does.
    """
    added = {name: value for name, value in env.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def read_dbt_variable(env: EnvVars, name: str) -> str | None:
    """One of dbt's own variables, such as TARGET, under its newer or its older prefix."""
    return env.get(f"DBT_ENGINE_{name}") or env.get(f"DBT_{name}")


def read_variable(env: EnvVars, name: str) -> str | None:
    """One of `VARIABLES`. If it is not set but a misspelling of it is, that is an error."""
    if value := env.get(name, "").strip():
        return value
    for other in env:
        if other not in VARIABLES and _variable_meant_by(other) == name and env[other]:
            raise SettingsError(f"The environment variable {other} has no effect. Did you mean {name}?")
    return None


def _variable_meant_by(name: str) -> str | None:
    spelt = name.upper().replace("-", "_")
    # Kubernetes sets DQ_STORE_PORT and the like for a service that is called dq-store.
    if not spelt.startswith("DQ") or spelt.endswith(("_PORT", "_HOST")):
        return None
    stems = {variable.removesuffix("_URL"): variable for variable in VARIABLES}
    stem = spelt.removesuffix("_URL").removesuffix("_URI").replace("_DAGSTER_", "_")
    match = nearest(stem, stems, 0.85)
    return match and stems[match]


def _find_upwards(folder: Path, name: str) -> Path | None:
    return next((place / name for place in (folder, *folder.parents) if (place / name).is_file()), None)


def _read_dotenv(path: Path | None) -> dict[str, str]:
    if path is None or os.environ.get("PYTHON_DOTENV_DISABLED", "").lower() in ("1", "true", "yes"):
        return {}
    from dotenv.main import DotEnv

    try:
        # As in dbt, ${NAME} in the file takes the process's value before the file's own.
        values = DotEnv(path, encoding="utf-8-sig", override=False).dict()
    except UnicodeDecodeError:
        raise ProjectError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ProjectError(f"Could not read {path}: {error.strerror}.") from None
    return {name: value for name, value in values.items() if value is not None}
