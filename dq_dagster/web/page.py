"""One self-contained HTML document, made from the files in `static/` and some data."""

import base64
import hashlib
import html
import json
import posixpath
import re
from collections.abc import Sequence
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Crect width='16' height='16' rx='4' fill='%234f46e5'/%3E"
    "%3Cpath d='m4 8.5 2.7 2.7L12 5.5' fill='none' stroke='white' stroke-width='2'/%3E%3C/svg%3E"
)


def document(title: str, script: str, styles: Sequence[str], data: object, *, is_served: bool = False) -> str:
    """Build the HTML of a page.

    `script` and `styles` are paths in `static/`; base.css comes first by itself. The script reads `data` with
    `pageData()`. Only a page that `is_served` may make requests, to its own server.
    """
    code = _bundle(script)
    style = "\n".join(map(_read, ("base.css", *styles)))
    policy = (
        f"default-src 'none'; script-src {_hash(code)}; style-src {_hash(style)}; img-src data: blob:; "
        f"connect-src {_quoted('self' if is_served else 'none')}; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )
    # Without a "<", nothing in the data can end its element.
    embedded = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{html.escape(title)}</title>
<link rel="icon" href="{_ICON}">
<style>{style}</style>
</head>
<body>
<noscript>This page needs JavaScript. If this is a preview, save the file and open it in a browser.</noscript>
<script type="application/json" id="data">{embedded}</script>
<script type="module">{code}</script>
</body>
</html>
"""


def _bundle(entry: str) -> str:
    """A module and all that it imports, as one script: a page opened from a file can load no other.

    It knows `import { a, b } from "./x.js";` and `export` before a declaration. Imports may not form a cycle.
    """
    modules: dict[str, str] = {}

    def add(path: str) -> str:
        def imported(match: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[2]))
            return f"const {match[1]} = {add(other)};"

        name = "$" + re.sub(r"\W", "_", path)
        if name not in modules:
            source = _IMPORT.sub(imported, _read(path))
            exported = ", ".join(match[2] for match in _EXPORT.finditer(source))
            body = _EXPORT.sub(r"\1", source)
            modules[name] = f"const {name} = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();\n"
        return name

    add(entry)
    return "".join(modules.values())


def _read(path: str) -> str:
    return (files(__package__) / "static" / path).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return _quoted("sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())


def _quoted(source: str) -> str:
    return f"'{source}'"
