"""Taking rows' values out of a warehouse's error."""

import json
import re
from collections.abc import Iterable

from dq_dagster.project.artifacts.manifest import Node

_QUOTED_NAME = re.compile(r"""(?<!\w)(['"])([^'"]+)\1(?![\w'"])""")
# From the first quote to the last, as a value may hold quotes itself; to the end if it was cut short.
_LITERALS = re.compile(r"""(?<!\w)['"].*['"](?!\w)|(?<!\w)['"].*|(?<=\)=)\(.*\)""", re.DOTALL)
_STAND_INS = {"'": "\ue000", '"': "\ue001"}


def without_literals(error: str, node: Node, columns: Iterable[str] = ()) -> str:
    """Whatever is quoted goes, unless it is a column's name or a name in the node's own definition."""
    names = {*re.findall(r"[^\W\d]\w*", json.dumps(node, ensure_ascii=False)), *columns}

    def spared(match: re.Match[str]) -> str:
        quote = _STAND_INS[match[1]] if match[2] in names else match[1]
        return f"{quote}{match[2]}{quote}"

    text = _LITERALS.sub("…", _QUOTED_NAME.sub(spared, error))
    return text.translate({ord(stand_in): quote for quote, stand_in in _STAND_INS.items()})
