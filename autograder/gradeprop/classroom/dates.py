"""Dates and times, as people type them and spreadsheets save them."""

import re
import zoneinfo
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta, timezone

from dateutil import parser

from gradeprop.errors import AuthoringError, GradepropError

_EXAMPLE = "write it like 2027-03-01 23:59"
_YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}")
# The parser fills in what the text lacks. Where these two give different answers, it did.
_DEFAULTS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))


def day_comes_first(column: Iterable[str]) -> bool | None:
    """Whether 3/4 is in April, if a date such as 25/3 in the same column settles that."""
    dates = [(int(m[1]), int(m[3])) for text in column if (m := _YEAR_LAST.search(text))]
    orders = {first > 12 for first, second in dates if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def read_time(text: str, where: str, is_day_first: bool | None = None) -> datetime:
    """A date alone is the end of that day."""

    def offset_of(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            problem = f"{name} names several time zones; leave it out, and pass --timezone"
            raise AuthoringError(where, problem)
        return seconds

    if date := _YEAR_LAST.search(text):
        first, second = int(date[1]), int(date[3])
        is_day_first = date[2] == "." or is_day_first
        if is_day_first is None and first != second and max(first, second) <= 12:
            raise AuthoringError(where, f"{text!r} could have day or month first; {_EXAMPLE}")
    # The parser would take UTC+2 to be behind UTC, as POSIX does.
    spelt = re.sub(r"\(?(?:UTC|GMT) ?([+-][\d:]+)\)?", r"\1", text[:100])
    try:
        one, other = (
            parser.parse(spelt, default=d, dayfirst=bool(date and is_day_first), tzinfos=offset_of)
            for d in _DEFAULTS
        )
        one.utcoffset()
    except (ValueError, OverflowError):
        raise AuthoringError(where, f"{text!r} is not a date; {_EXAMPLE}") from None
    if one.date() != other.date() or not 2000 <= one.year < 3000:
        raise AuthoringError(where, f"{text!r} lacks a day, a month or a year; {_EXAMPLE}")
    return one if one == other else datetime.combine(one, time(23, 59, 59), one.tzinfo)


class Clock:
    """Makes times comparable, whether or not they came with a time zone."""

    def __init__(self, zone: str | None, due: datetime) -> None:
        try:
            self._zone = zoneinfo.ZoneInfo(zone) if zone else None
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise GradepropError(f"--timezone {zone}: name one like America/New_York") from None
        self._has_offsets = bool(due.tzinfo)

    def moment(self, time: datetime) -> datetime:
        if self._zone:
            local = time.astimezone(self._zone) if time.tzinfo else time.replace(tzinfo=self._zone)
            # Two times with one ZoneInfo are subtracted as if the clocks never changed.
            return local.replace(tzinfo=timezone(local.utcoffset() or timedelta(0)))
        if bool(time.tzinfo) != self._has_offsets:
            raise GradepropError(
                f"of --due and {time}, only one has a time zone. "
                "Pass the course's, like --timezone America/New_York"
            )
        return time if time.tzinfo else time.replace(tzinfo=UTC)
