"""The windows that the options of the signal page select, each with its entered speed."""

from typing import NamedTuple

from judder.errors import InputError
from judder.records.times import MILLISECOND, format_time, parse_time
from judder.services.signals.chart import UrlChanges
from judder.services.signals.options import SignalOptions, format_speeds, parse_rpm, parse_speeds
from judder.services.signals.windows import WindowFinder
from judder.services.window_analysis import WindowAnalyzer


class WindowSelection(NamedTuple):
    main: WindowAnalyzer
    others: list[WindowAnalyzer]  # the reference, or the other rows of a waterfall
    url_changes: UrlChanges
    notes: list[str]


def select_windows(finder: WindowFinder, options: SignalOptions) -> WindowSelection:
    """Select the window `at` and its reference.

    The URL gets the exact time of each window that was found. It keeps the time of one that was
    not, so that the link gives the same note to its next reader.
    """
    rpm_by_time, notes = parse_speeds(options.speeds), []
    url_changes: UrlChanges = {}

    def find_window(key: str, text: str, role: str) -> WindowAnalyzer:
        at = parse_time(text)
        analyzer = finder.find_at(at, role)
        if abs(analyzer.record.time - at) <= MILLISECOND:
            url_changes[key] = format_time(analyzer.record.time)
        return analyzer

    if options.at:
        main = find_window("at", options.at, "requested")
    else:
        main = finder.find_latest(needs_signal=bool(options.compare))
        if not finder.failure:
            url_changes["at"] = format_time(main.record.time)
    if options.rpm and "at" in url_changes:
        rpm_by_time[main.record.time] = parse_rpm(options.rpm)
        url_changes |= {"rpm": None, "speeds": format_speeds(rpm_by_time)}
    main = main.with_speed(rpm_by_time.get(main.record.time))
    others = []
    try:
        if options.compare == "baseline":
            others.append(finder.find_baseline(main))
        elif options.compare:
            others.append(find_window("compare", options.compare, "compared"))
    except InputError as error:
        notes.append(f"There is nothing to compare with: {error.cause}.")
    others = [item.with_speed(rpm_by_time.get(item.record.time)) for item in others]
    return WindowSelection(main, others, url_changes, finder.notes + notes)


def select_waterfall_rows(
    finder: WindowFinder, options: SignalOptions, start: int, end: int
) -> WindowSelection:
    """Select the rows of a period. The main one is the newest, of those with a speed if any."""
    rpm_by_time = parse_speeds(options.speeds)
    windows = finder.find_in_period(start, end)
    rows = [item.with_speed(rpm_by_time.get(item.record.time)) for item in windows]
    main = next((row for row in reversed(rows) if row.speed.rpm), rows[-1])
    return WindowSelection(main, [row for row in rows if row is not main], {}, finder.notes)
