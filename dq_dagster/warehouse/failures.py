"""Putting an engine's error into words that cannot hold a row's value.

An engine may quote a value anywhere in a message, in quotes or not. So its message is passed on only if it is known
to have been raised before any row was read. Otherwise we write the sentence, and take from the message only the
names of types, and names that are in our own statement.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_TYPE = r"""
    u?(tiny|small|big|huge)?int(eger|8|16|32|64|128)? | (decimal|(big)?numeric|number)(\(\d\d?,\ ?\d\d?\))?
    | float(64)? | real | double(\ precision)? | bool(ean)? | varchar | string | text | bytea | blob | uuid | jsonb?
    | date(time)? | interval | time(stamp)?(tz|_[ln]?tz|\ with(out)?\ time\ zone)?
"""
_PLACEHOLDERS = {
    "<name>": r"""["'`]?(?P<name>[\w$]+(?:["`]?\.["`]?[\w$]+)*|(?<=["'`])[^"'`\n]+)["'`]?""",
    "<from>": rf"(?P<source>(?x:{_TYPE}))(?!\w)",
    "<type>": rf"(?P<type>(?x:{_TYPE}))(?!\w)",
}
_LONGEST_MESSAGE = 10_000

#: Our sentences, each with the ways in which engines say it. A part in brackets is left out if its field is unknown.
_CAUSES: Mapping[str, tuple[str, ...]] = {
    "A value[ of {name}] could not be converted[ from {source}][ to {type}]": (
        r"could not (?:convert|cast) (?:<from> )?.* to <type>(?: when casting from source column <name>)?",
        r"type <from> with value .* destination type <type>(?: when casting from source column <name>)?",
        r"type for cast \(<from> -> <type>",
        r"(?:invalid (?:input syntax for (?:type )?)?|bad |malformed |cannot be cast to )<type>",
        r'the value .* of the type "<from>"? cannot be cast to "<type>',
        r"(?:cannot cast|casting value) .* to (?:type )?<type>",
        r"value .* is out of range for type <type>",
        r"<type> (?:value )?'.*' is not recognized",
        r"<type> field value out of range",
        r"could not (?:convert|cast|parse)|cannot (?:cast|parse)|invalid (?:input value|value|digit)|failed to cast",
        r"malformed \w+ literal|can't be cast",
    ),
    "A number was divided by zero": (r"divi(?:sion|de)[ _]by[ _]zero",),
    "A value is too large or too small[ for {type}]": (
        r"<type> out of range|out of range|overflow|too (?:large|long|big)|cannot take (?:log|square)",
    ),
    "A regular expression is not valid": (
        r"regular expression|regexp?\b|missing [\])]|invalid (?:escape|perl|character class)|repetition operator",
    ),
    "A time zone is not known": (r"unknown time ?zone|time ?zone .* not recognized",),
    "A JSON path is not valid": (r"json ?path",),
    "A subquery gave more than one row": (r"more than one (?:row|element)|multiple rows",),
    "The column[ {name}] does not exist": (
        r"column (?:with name )?<name> (?:does not exist|not found|cannot be resolved)",
        r"(?:invalid identifier|unrecognized name:|or function parameter with name) <name>",
    ),
    "The table or schema[ {name}] does not exist": (
        r"(?:table|view|relation|schema|object) (?:with name )?<name> (?:does not exist|cannot be found)",
    ),
    "It names a database that this connection cannot read": (
        r"cross-database|catalog <name> does not exist",
    ),
    "No function or operator[ {name}] takes these arguments": (
        r"function (?:with name )?<name>(?:\(.*\))? does not exist",
        r"no (?:function matches|matching signature)|operator does not exist",
    ),
    "The SQL has a syntax error[ near {name}]": (r"syntax error(?: at or near <name>)?",),
    "Permission[ for {name}] was denied. Grant it to the target's user": (
        r"permission denied(?: for (?:\w+ )+<name>)?",
        r"access denied|insufficient[ _]p(?:rivileges|ermissions)|must be owner",
    ),
    "The user or the password was refused": (r"authentication failed|access denied for user",),
    "It would write, and the connection may only read": (r"read-only (?:transaction|mode)",),
    "Other objects depend on what was to be changed": (r"other objects depend on",),
    "A constraint of the table refused a row": (r"violates .*constraint|constraint failed",),
    "A file that is needed is missing": (r"no files found|no such file",),
    "The file is not a database that this DuckDB can read": (
        r"not a valid duckdb|database file with version",
    ),
    "There is no setting[ {name}]": (r"unrecognized configuration parameter <name>",),
    "The DuckDB extension[ {name}] could not be installed or loaded": (
        r"(?:download|install|load)\w* (?:local |the required )?extension <name>",
        r"extension .* not found",
    ),
    "No compute warehouse is chosen. Give the target a `warehouse`": (r"no active warehouse",),
    "The warehouse ran out of memory or disk space": (
        r"out ?of ?memory|no space left|exceeded .*memory|resources exceeded",
    ),
    "The warehouse stopped the query at a time limit of its own": (r"timeout|timed out|time limit",),
    "The connection to the server failed": (
        r"(?:unable|failed|could not|can't) (?:to )?connect|connection (?:\w+ )?(?:refused|reset|closed|aborted)",
        r"(?:closed the|terminating) connection|broken pipe|read 0 bytes",
    ),
}


@dataclass(frozen=True)
class EngineFailure:
    """What an engine said of a statement that failed."""

    #: The error's class, name or number, which no row can influence.
    code: str
    message: str
    #: Whether it is known to be about the SQL alone, having been raised before any row was read.
    is_about_sql: bool = False
    #: The id under which the engine keeps the full message.
    query_id: str | None = None

    def describe(self, sql: str) -> str:
        if self.is_about_sql:
            return " ".join(self.message.split())
        cause = _find_cause(self.message[:_LONGEST_MESSAGE], sql)
        sentences = [(cause or "The statement failed") + (f" ({self.code})." if self.code else ".")]
        if self.query_id:
            sentences.append(f"The warehouse has the details under the id {self.query_id}.")
        elif not cause:
            sentences.append("Its message may quote a private value. Run the SQL yourself to read it.")
        return " ".join(sentences)


def describe_error(message: str, sql: str) -> str:
    """Word an error that comes only as text, such as a dbt test's. `sql` is the statement that failed."""
    return EngineFailure("", message).describe(sql)


def _find_cause(message: str, sql: str) -> str | None:
    """The cause that the message names first, since what follows may be a row's value.

    Of two causes at one place, the one that says more is chosen.
    """
    matches = [
        (match, wording)
        for wording, patterns in _CAUSES.items()
        for pattern in patterns
        if (match := re.search(_expand(pattern), message, re.IGNORECASE | re.DOTALL))
    ]
    if not matches:
        return None
    match, wording = min(matches, key=lambda found: (found[0].start(), -found[0].end()))
    fields = {field: text for field, text in match.groupdict().items() if text}
    if name := fields.pop("name", None):
        parts = re.sub('["`]', "", name).split(".")
        if all(re.search(rf"(?i)(?<!\w){re.escape(part)}(?!\w)", sql) for part in parts):
            fields["name"] = ".".join(parts)
    optional = r"\[([^\]]*\{(\w+)\})\]"
    return re.sub(optional, lambda part: part[1].format(**fields) if part[2] in fields else "", wording)


def _expand(pattern: str) -> str:
    return re.sub("|".join(_PLACEHOLDERS), lambda placeholder: _PLACEHOLDERS[placeholder[0]], pattern)
