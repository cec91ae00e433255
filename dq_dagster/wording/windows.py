"""How a window is named."""

from datetime import datetime, timedelta


def window_label(start: datetime, end: datetime) -> str:
    """A window as people name it: "Mon 5 Jan 2026", "Mon 5 Jan 2026 14:00", "Jan 2026"."""
    day, length = (
        f"{start:%a} {start.day} {start:%b %Y}",
        timedelta(seconds=end.timestamp() - start.timestamp()),
    )
    days = (end.date() - start.date()).days
    if length == timedelta(hours=1):
        return f"{day} {start:%H:%M}"
    if (
        start.time() != end.time() and abs(length - timedelta(days=days)) > timedelta(hours=1)
    ) or start.hour > 1:
        return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
    if days == 1:
        return day
    if start.day == end.day == 1:
        months = (end.year - start.year) * 12 + end.month - start.month
        names = {1: f"{start:%b %Y}", 3: f"Q{(start.month + 2) // 3} {start.year}", 12: str(start.year)}
        if months in names and (start.month - 1) % months == 0:
            return names[months]
    return f"week of {day[4:]}" if days == 7 else f"{start:%Y-%m-%d} to {end:%Y-%m-%d}"


def short_window_label(start: datetime, length: timedelta, seen_from: datetime) -> str:
    """A window inside a sentence: "15 Nov", "15 Nov 14:00". It has a year if `seen_from` is in another."""
    if length >= timedelta(days=27) and start.day == 1:
        return f"{start:%b %Y}"
    day = f"{start.day} {start:%b}" + (f" {start.year}" if start.year != seen_from.year else "")
    return f"{day} {start:%H:%M}" if length < timedelta(hours=22) else day
