"""Starting `dbt` and `dq` from a process that has already imported them.

Most of a small dbt command's time goes into imports, and the tests start hundreds. With `enable`, a Python
process that is about to run dbt hands its arguments, variables and streams to a waiting copy of the real program,
and ends as that copy does. This also holds when the product or dagster-dbt starts dbt.
"""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def enable():
    """The workers of a parallel run inherit the variables, and so share the waiting programs."""
    if "WARM_START_FOLDER" not in os.environ:
        folder = tempfile.mkdtemp(prefix="dq-warm-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        paths = filter(None, (str(Path(__file__).parent), os.environ.get("PYTHONPATH")))
        os.environ.update(
            WARM_START_FOLDER=folder,
            WARM_START_OWNER=str(os.getpid()),
            WARM_START_PROGRAMS="dbt",
            PYTHONPATH=os.pathsep.join(paths),
        )


def with_warm_dq():
    """Variables under which `dq` starts warm too. Tests of its imports, signals and limits need a fresh process."""
    return {**os.environ, "WARM_START_PROGRAMS": "dbt dq"}
