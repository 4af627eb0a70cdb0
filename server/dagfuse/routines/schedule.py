"""When a routine is due. No I/O. The libraries are imported on first use, so a server with no cron pays nothing."""

import re
from datetime import UTC, datetime, timedelta

from dagfuse.errors import DagfuseError
from dagfuse.models.routine import Schedule

_UNITS = {"d": ("day", 86_400), "h": ("hour", 3600), "m": ("minute", 60), "s": ("second", 1)}
_INTERVAL = re.compile(r"([0-9]{1,9}) ?([dhms])")
_LONGEST_INTERVAL_S = 366 * 86_400
_LONGEST_CRON = 500


def read_schedule(cron: str | None, zone: str | None, every: str | None) -> Schedule | None:
    """None for a routine that is only run by hand. A cron with no zone takes this machine's."""
    if cron is not None and every is not None:
        raise DagfuseError("Give a cron expression or an interval, not both.")
    if zone is not None and cron is None:
        raise DagfuseError("A time zone goes only with a cron expression.")
    if every is not None:
        return Schedule(every_s=_seconds(every))
    return None if cron is None else _checked_cron(" ".join(cron.split()), zone or _local_zone())


def first_due(schedule: Schedule, now: datetime) -> datetime:
    return next_due(schedule, now.replace(microsecond=0))


def next_due(schedule: Schedule, after: datetime) -> datetime:
    """The due time that follows `after`, which for an interval must be one itself."""
    if schedule.every_s:
        return after + timedelta(seconds=schedule.every_s)
    from zoneinfo import ZoneInfo

    from cronsim import CronSim

    assert schedule.cron and schedule.zone
    # In UTC: local times compare by their digits, and an hour comes twice when clocks go back.
    times = (local.astimezone(UTC) for local in CronSim(schedule.cron, after.astimezone(ZoneInfo(schedule.zone))))
    if (found := next((time for time in times if time > after), None)) is None:
        raise DagfuseError(f"The cron expression {schedule.cron!r} names no day that exists.")
    return found


def latest_due(schedule: Schedule, due: datetime, now: datetime) -> datetime:
    """Of the due times from `due` to `now`. Quick also when there are millions."""
    if schedule.every_s:
        return now - (now - due) % timedelta(seconds=schedule.every_s)
    look_back = timedelta(minutes=1)
    while now - look_back > due and next_due(schedule, now - look_back) > now:
        look_back *= 2
    due = max(due, now - look_back)
    while (following := next_due(schedule, due)) <= now:
        due = following
    return due


def schedule_text(schedule: Schedule | None) -> str:
    if schedule is None:
        return "Only by hand"
    if schedule.every_s:
        unit, seconds = next(unit for unit in _UNITS.values() if schedule.every_s % unit[1] == 0)
        count = schedule.every_s // seconds
        return f"Every {unit}" if count == 1 else f"Every {count} {unit}s"
    from cronsim import CronSim

    return f"{CronSim(schedule.cron or '', datetime.now(UTC)).explain()}, {schedule.zone} time"


def _seconds(every: str) -> int:
    found = _INTERVAL.fullmatch(every.strip().lower())
    seconds = int(found[1]) * _UNITS[found[2]][1] if found else 0
    if not 1 <= seconds <= _LONGEST_INTERVAL_S:
        raise DagfuseError(f"{every!r:.60} is no interval from 1s to 366d. Write one such as 30s, 15m, 6h or 1d.")
    return seconds


def _checked_cron(cron: str, zone: str) -> Schedule:
    from zoneinfo import available_timezones

    from cronsim import CronSimError

    if len(cron.split()) != 5 or len(cron) > _LONGEST_CRON:
        raise DagfuseError(
            f"{cron!r:.60} is no cron expression. It has five fields: minute, hour, day of month, month and day of "
            'week, as in "0 8 * * MON-FRI".'
        )
    # "localtime" is a file on some machines, and would mean another zone on each replica.
    named = {name.lower(): name for name in available_timezones() - {"localtime"}}
    if zone.lower() not in named:
        raise DagfuseError(f"There is no time zone called {zone!r:.60}. Write one such as Europe/Paris or UTC.")
    schedule = Schedule(cron=cron, zone=named[zone.lower()])
    try:
        next_due(schedule, datetime.now(UTC))
        schedule_text(schedule)
    except (CronSimError, ValueError) as error:
        raise DagfuseError(f"The cron expression {cron!r:.60} cannot be used: {str(error).lower()}.") from None
    return schedule


def _local_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name() or "UTC"
    except (LookupError, OSError, ValueError):
        raise DagfuseError("This machine's time zone has no name. Give one, such as Europe/Paris or UTC.") from None
