"""A message in Block Kit, within Slack's limits: it rejects the whole of one that breaks any.

Findings go in plain_text, where Slack obeys no markup. Mentions go in sections, where they notify.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dq_dagster.project.config.owners import Member
from dq_dagster.rendering.messages import MOST_LINES, Message, Section, shortened
from dq_dagster.wording import counted, listed

_MOST_BLOCKS, _LONGEST_TEXT, _LONGEST_HEADER = 50, 3000, 150
#: Slack states no limit for the whole. This much is as much as anyone reads.
_LONGEST_MESSAGE = 12_000
_LONGEST_LINK = 1000
_BLOCKS_FOR_THE_REST = 4

Block = dict[str, Any]
#: From an email address to a Slack member's ID.
LookUp = Callable[[str], str | None]


def slack_payload(message: Message, look_up: LookUp = lambda address: None) -> dict[str, Any]:
    blocks = [{"type": "header", "text": _plain(message.title, _LONGEST_HEADER)}]
    room, shown = _LONGEST_MESSAGE, 0
    for section in message.sections:
        more = _blocks(section, look_up)
        room -= sum(len(block["text"]["text"]) for block in more)
        if room < 0 or len(blocks) + len(more) > _MOST_BLOCKS - _BLOCKS_FOR_THE_REST:
            break
        blocks += more
        shown += 1
    if rest := message.sections[shown:]:
        problems = counted(sum(len(section.problems) for section in rest), "problem")
        names = listed([shortened(section.name, 60) for section in rest], 20)
        summary = f"Left out: {counted(len(rest), 'more table')} with {problems} ({names}). See dq incidents."
        blocks.append({"type": "section", "text": _plain(summary, _LONGEST_TEXT)})
        # Their owners are still called.
        lines = _packed(_mentions(rest, look_up), _LONGEST_TEXT)[: _BLOCKS_FOR_THE_REST - 1]
        blocks += [_markup(line) for line in lines]
    opening = [message.title, *(section.lines()[0] for section in message.sections[:1])]
    fallback = [_escaped(". ".join(opening)), *_mentions(message.sections, look_up)]
    return {
        "text": _packed(fallback, 4000)[0],
        "blocks": blocks,
        "unfurl_links": False,
        "unfurl_media": False,
    }


def _blocks(section: Section, look_up: LookUp) -> list[Block]:
    symbols = {"error": ":red_circle:", "warn": ":large_yellow_circle:"}
    symbol = symbols[section.severity] if not section.is_over else ":white_check_mark:"
    heading = [
        f"{'↳ ' * section.is_beneath}{symbol} *{_code(section.name)}* {section.state} · {section.reference}",
        *_link(section),
        *_mentions([section], look_up),
    ]
    # Fewer lines, which end with a count of the rest, rather than a text that is cut.
    for most in range(MOST_LINES, 0, -1):
        body = "\n".join([*(f"• {line}" for line in section.lines(most)), *section.remarks])
        if _length(body) <= _LONGEST_TEXT:
            break
    return [
        _markup(_packed(heading, _LONGEST_TEXT)[0]),
        {"type": "section", "text": _plain(body, _LONGEST_TEXT)},
    ]


def _link(section: Section) -> list[str]:
    if section.link and len(section.link) <= _LONGEST_LINK:
        return [f"· <{_escaped(section.link).replace('|', '%7C')}|Open in Dagster>"]
    return [f"· {_code(section.check_label)}"] if section.check_label else []


def _mentions(sections: Iterable[Section], look_up: LookUp) -> list[str]:
    """Good news wakes nobody."""
    members = {m: None for section in sections if not section.is_recovery for m in section.subject.owners}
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
    """As Slack counts: once escaped, and in UTF-16 units."""
    return len(_escaped(text).encode("utf-16-le")) // 2


def _code(text: str) -> str:
    """Slack has no escape for * _ and ~, but leaves them alone between backticks."""
    return "`" + _escaped(text).replace("`", "'") + "`"


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _packed(words: Sequence[str], most: int) -> list[str]:
    """Lines of whole words, as half a mention is none."""
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + 1 + len(word) <= most:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
