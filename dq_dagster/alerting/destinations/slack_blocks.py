"""A message in Block Kit, within Slack's limits: it rejects the whole of one that breaks any.

Findings go in plain_text, where Slack obeys no markup. Mentions go in sections, where they notify.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from dq_dagster.model.member import Member
from dq_dagster.rendering.messages import MOST_LINES, Message, MessageSection, shortened
from dq_dagster.wording import counted, listed

_MOST_BLOCKS, _LONGEST_TEXT, _LONGEST_HEADER = 50, 3000, 150
#: Slack states no limit for all the blocks, but has refused 15,000 characters of JSON. These are the characters
#: of JSON for the tables, and the lines for each: first as usual, and then for a second try.
_SIZES = ((8000, MOST_LINES), (2500, 1))
_SYMBOLS = {
    "error": ":red_circle:",
    "warn": ":large_yellow_circle:",
    "mended": ":white_check_mark:",
    "over": ":white_circle:",
}
_LONGEST_LINK = 1000
_BLOCKS_FOR_THE_REST = 3

Block = dict[str, Any]
#: From an email address to a Slack member's ID.
LookUp = Callable[[str], str | None]


def slack_payloads(message: Message, look_up: LookUp = lambda address: None) -> Iterator[dict[str, Any]]:
    """Ever shorter forms, to try in turn while Slack refuses them as too long. The last has no blocks."""
    opening = [message.title, *(section.lines()[0].text for section in message.sections[:1])]
    summary = [_escaped(". ".join(opening)), *_mentions(message.sections, look_up)]
    options = {"unfurl_links": False, "unfurl_media": False}
    for room, most_lines in _SIZES:
        blocks = _blocks(message, look_up, room, most_lines)
        yield {"text": _packed(summary, _LONGEST_TEXT)[0], "blocks": blocks, **options}
    yield {"text": f"{_packed(summary, 1500)[0]}\nSee the rest with {_code(message.list_command)}", **options}


def _blocks(message: Message, look_up: LookUp, room: int, most_lines: int) -> list[Block]:
    blocks = [{"type": "header", "text": _plain(message.title, _LONGEST_HEADER)}]
    shown = 0
    for section in message.sections:
        more = _section_blocks(section, look_up, most_lines)
        room -= len(json.dumps(more))
        if (room < 0 and shown) or len(blocks) + len(more) > _MOST_BLOCKS - _BLOCKS_FOR_THE_REST:
            break
        blocks += more
        shown += 1
    if rest := message.sections[shown:]:
        problems = counted(sum(len(section.problems) for section in rest), "problem")
        names = listed([shortened(section.name, 40) for section in rest], 10)
        summary = f"Left out: {counted(len(rest), 'more table')} with {problems} ({names})."
        blocks.append({"type": "section", "text": _plain(summary, _LONGEST_TEXT)})
        # The owners of the tables that were left out are still mentioned.
        blocks += map(_markup, _packed(_mentions(rest, look_up), _LONGEST_TEXT)[:1])
        blocks.append(_markup(f"See them all with {_code(message.list_command)}"))
    return blocks


def _section_blocks(section: MessageSection, look_up: LookUp, most_lines: int) -> list[Block]:
    symbol = "↳ " * section.is_beneath + _SYMBOLS[section.tone]
    heading = [
        f"{symbol} *{_code(section.name)}* {section.state} · {section.reference}",
        *_link(section),
        *_mentions([section], look_up),
    ]
    # Fewer lines, which end with a count of the rest, rather than a text that is cut.
    for most in range(most_lines, 0, -1):
        bullets = ("• " + "\n  ".join(line.indented) for line in section.lines(most))
        body = "\n".join([*bullets, *section.remarks])
        if _length(body) <= _LONGEST_TEXT:
            break
    commands = "\n".join(f"{purpose}: {_code(command)}" for purpose, command in section.commands)
    return [
        _markup(_packed(heading, _LONGEST_TEXT)[0]),
        {"type": "section", "text": _plain(body, _LONGEST_TEXT)},
        *([_markup(commands)] if commands else []),
    ]


def _link(section: MessageSection) -> list[str]:
    if section.link and len(section.link) <= _LONGEST_LINK:
        return [f"· <{_escaped(section.link).replace('|', '%7C')}|Open in Dagster>"]
    return [f"· {_code(section.check_label)}"] if section.check_label else []


def _mentions(sections: Iterable[MessageSection], look_up: LookUp) -> list[str]:
    """The mentions of the owners. Nobody is mentioned for the end of an incident."""
    members = {m: None for section in sections if not section.is_ending for m in section.subject.every_owner}
    return list(
        dict.fromkeys(_mention(member, look_up) for member in members if member.kind != "slack_channel")
    )


def _mention(member: Member, look_up: LookUp) -> str:
    if member.kind == "slack_group":
        return f"<!subteam^{member.identifier}>"
    user = look_up(member.identifier) if member.kind == "email" else None
    if member.kind == "slack_user" or user:
        return f"<@{user or member.identifier}>"
    return _code(shortened(member.identifier, 100))


def _markup(text: str) -> Block:
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _plain(text: str, most: int) -> dict[str, Any]:
    while (excess := _length(text) - most) > 0:
        text = text[: -max(excess // 5, 1) - 1] + "…"
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def _length(text: str) -> int:
    """A text's length as Slack counts it: once escaped, and in UTF-16 units."""
    return len(_escaped(text).encode("utf-16-le")) // 2


def _code(text: str) -> str:
    """Text between backticks, the only way to keep Slack from reading * _ and ~ as markup."""
    return "`" + _escaped(text).replace("`", "'") + "`"


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _packed(words: Sequence[str], most: int) -> list[str]:
    """Words joined into lines. None is cut, since half a mention would notify nobody."""
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + 1 + len(word) <= most:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
