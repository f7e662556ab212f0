"""Formats notices as one message: text for a planner, and a JSON payload for a program."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from apprise.conversion import text_to_markdown
from msgspec import to_builtins
from msgspec.structs import asdict, replace

from judder.notifier.notice import EPISODE_KINDS, EndedAlarm, Notice, compute_stable_id
from judder.outputs.grafana.links import build_fleet_url, build_machine_url, build_pipeline_url
from judder.records.fault_labels import format_trained_class
from judder.records.names import format_fault, format_machine_details
from judder.records.plant import Plant
from judder.records.result_text import convert_evidence, convert_reason
from judder.records.times import format_time
from judder.records.urgency import rank_by_urgency, to_urgency
from judder.services.coverage.blind_spots import BLIND_SPOT_TITLES

# How many machines of a common cause, or missed alarms, are named.
_MAX_MACHINES_IN_TEXT = 8
_MAX_MACHINES_IN_PAYLOAD = 1000
_OVERFLOW_SECTION_LENGTH = 70  # characters reserved for "And N more", excluding its URL
_DISABLED_URL = "off"
_INTERNAL_FIELDS = ("subject", "display_reason")


class _CategoryText(NamedTuple):
    headline: str
    summary: str  # for a title; `n` is the count, and `s` the plural suffix
    resolved_headline: str = ""  # for a blind spot that has ended


# A message lists the categories in this order.
_CATEGORY_TEXTS = {
    "down": _CategoryText("Monitoring is down", "monitoring is down"),
    "behind": _CategoryText("Monitoring is behind", "monitoring is behind"),
    "urgent": _CategoryText("Urgent alarm", "{n} machine{s} in urgent alarm"),
    "alarm": _CategoryText("Alarm", "{n} machine{s} in alarm"),
    "watch": _CategoryText("Watch", "{n} machine{s} to watch"),
    "missed": _CategoryText("Missed alarm", "missed alarms of {n} machine{s}"),
    "above-peers": _CategoryText("Far above its peers", "{n} machine{s} far above the peers"),
    "lost": _CategoryText(BLIND_SPOT_TITLES["lost"], "records lost"),
    "retention": _CategoryText(
        BLIND_SPOT_TITLES["retention"], "records at risk", "Records no longer at risk"
    ),
    "silent": _CategoryText(BLIND_SPOT_TITLES["silent"], "{n} sensor{s} silent", "Sending again"),
    "faulty": _CategoryText(
        BLIND_SPOT_TITLES["faulty"], "{n} sensor{s} faulty", "Sensor working again"
    ),
    "rejected": _CategoryText(
        BLIND_SPOT_TITLES["rejected"], "records rejected", "Records no longer rejected"
    ),
    "scattered": _CategoryText(
        BLIND_SPOT_TITLES["scattered"], "{n} machine{s} split among partitions", "In one partition"
    ),
    "clock": _CategoryText(
        BLIND_SPOT_TITLES["clock"], "{n} machine{s} with a wrong clock", "Clock correct again"
    ),
    "never-sent": _CategoryText(
        BLIND_SPOT_TITLES["never-sent"], "{n} machine{s} never sent", "Sending now"
    ),
    "idle": _CategoryText(
        BLIND_SPOT_TITLES["idle"], "{n} machine{s} idle for long", "Running again"
    ),
    "learning": _CategoryText(
        BLIND_SPOT_TITLES["learning"], "{n} machine{s} still learning", "Finished learning"
    ),
    "battery": _CategoryText(
        BLIND_SPOT_TITLES["battery"], "{n} sensor{s} with a low battery", "Battery no longer low"
    ),
    "caught-up": _CategoryText("Monitoring has caught up", "monitoring has caught up"),
    "cleared": _CategoryText("Cleared", "{n} machine{s} cleared"),
    "like-peers": _CategoryText("Like its peers again", "{n} machine{s} like the peers again"),
    "heard": _CategoryText("", "{n} sensor{s} sending again"),
    "resolved": _CategoryText("", "{n} blind spot{s} resolved"),
    "test": _CategoryText("Test message", "test message"),
}
_CATEGORY_INDICES = {category: index for index, category in enumerate(_CATEGORY_TEXTS)}


class NotificationMessage:
    """One or more notices, in order of importance. A URL of ``"off"`` disables its links.

    Names and reasons are always literal text: only the Markdown body has markup, and escapes them.
    The body is in the units that ``plant`` sets for each machine, and the payload is metric.
    """

    def __init__(
        self,
        notices: Iterable[Notice],
        grafana_url: str,
        console_url: str = _DISABLED_URL,
        plant: Plant | None = None,
    ) -> None:
        self.notices = sort_notices(notices)
        notice_ids = sorted(notice.id for notice in self.notices)
        self.id = notice_ids[0] if len(notice_ids) == 1 else compute_stable_id(*notice_ids)
        self._grafana_url, self._console_url = grafana_url, console_url
        self._plant = plant or Plant()

    @property
    def summary(self) -> str:
        """A title that has the count of each category, and no names."""
        counts: Counter[str] = Counter()
        for notice in self.notices:
            counts[_get_category(notice)] += len(notice.machines) or 1
        parts = (
            _CATEGORY_TEXTS[category].summary.format(n=count, s="" if count == 1 else "s")
            for category, count in counts.items()
        )
        return f"Judder: {', '.join(parts)}"

    @property
    def title(self) -> str:
        """The headline of a single notice, or else the ``summary``."""
        if len(self.notices) > 1:
            return self.summary
        return f"Judder: {format_headline(self.notices[0])}"

    def format_body(self, max_length: int, *, markdown: bool = False) -> str:
        """List the notices that fit in ``max_length`` characters, and count the others.

        The first notice is listed even if it does not fit.
        """
        format_section = _format_markdown_section if markdown else _format_text_section
        fleet_url = self._console_url
        if self._grafana_url != _DISABLED_URL:
            fleet_url = build_fleet_url(self._grafana_url)
        footer = f"id {self.id}"
        remaining_length = max_length - len(fleet_url) - len(footer) - _OVERFLOW_SECTION_LENGTH
        sections: list[str] = []
        for notice in self.notices:
            links = {
                "Open in the console": self._build_console_link(notice),
                "Open in Grafana": self._build_grafana_link(notice),
            }
            details = format_details(_convert_units(notice, self._plant))
            section = format_section([format_headline(notice), *details], links)
            remaining_length -= len(section) + 2
            if sections and remaining_length < 0:
                omitted_count = len(self.notices) - len(sections)
                links = {"Open the fleet": None if fleet_url == _DISABLED_URL else fleet_url}
                sections.append(format_section([f"And {omitted_count:,} more"], links))
                break
            sections.append(section)
        return "\n\n".join([*sections, footer])

    def to_payload(self) -> list[dict[str, object]]:
        """Return the notices as the JSON objects that a webhook receives."""
        return [
            {key: value for key, value in asdict(notice).items() if key not in _INTERNAL_FIELDS}
            | {
                "time": format_time(notice.time),
                "episode": format_time(notice.episode) if notice.episode else None,
                "machines": list(notice.machines[:_MAX_MACHINES_IN_PAYLOAD]),
                "findings": list(to_builtins(notice.findings)),
                "alarm_id": notice.alarm_id,
                "missed": [
                    _to_missed_payload(alarm)
                    for alarm in _sort_missed(notice)[:_MAX_MACHINES_IN_PAYLOAD]
                ],
                "link": self._build_grafana_link(notice),
                "console_link": self._build_console_link(notice),
            }
            for notice in self.notices
        ]

    def _build_console_link(self, notice: Notice) -> str | None:
        if self._console_url == _DISABLED_URL or notice.kind in ("behind", "caught-up"):
            return None
        base_url = self._console_url.rstrip("/")
        machine = quote(notice.machine or "", safe="")
        if notice.kind in ("above-peers", "like-peers"):
            return f"{base_url}/machine?machine={machine}#peers"
        if notice.alarm_id:
            return f"{base_url}/alarm?machine={machine}&episode={notice.episode}"
        return base_url if notice.kind in ("test", "missed") else f"{base_url}/blind-spots"

    def _build_grafana_link(self, notice: Notice) -> str | None:
        if self._grafana_url == _DISABLED_URL:
            return None
        if notice.kind in ("behind", "caught-up", "lost", "retention", "rejected", "test"):
            return build_pipeline_url(self._grafana_url)
        if notice.machine is None or notice.kind == "never-sent":
            return build_fleet_url(self._grafana_url)
        return build_machine_url(self._grafana_url, notice.machine, notice.episode or notice.time)


def sort_notices(notices: Iterable[Notice]) -> list[Notice]:
    """Sort by category, then urgency and severity. All open alarms count as one category."""

    def get_sort_key(notice: Notice) -> tuple[int, tuple[int, int], float, str]:
        category = _get_category(notice)
        category_index = _CATEGORY_INDICES["alarm" if category in ("urgent", "watch") else category]
        rank = rank_by_urgency(to_urgency(notice.kind, notice.urgent), notice.criticality)
        return category_index, rank, -(notice.severity or 0), notice.subject

    return sorted(notices, key=get_sort_key)


def format_headline(notice: Notice) -> str:
    """Return a notice's first line, such as ``Alarm: pump-7 (north, cooling)``."""
    if notice.resolves:
        headline = _CATEGORY_TEXTS[notice.resolves].resolved_headline
    else:
        headline = _CATEGORY_TEXTS[_get_category(notice)].headline
    if notice.machine:
        headline += f": {notice.machine}"
        if notice.label:
            headline += f" “{notice.label}”"
        if notice.sensor and notice.kind not in EPISODE_KINDS:
            headline += f", {notice.sensor}"
    elif notice.machines:
        headline += f": {len(notice.machines):,} machines"
    elif notice.resolves and notice.episode:
        headline += ": many machines"
    criticality = format_machine_details(None, notice.criticality)
    context = ", ".join(filter(None, (notice.site, notice.line, criticality)))
    return f"{headline} ({context})" if context else headline


def format_details(notice: Notice) -> list[str]:
    """Return the lines that follow a notice's headline."""
    if notice.kind == "missed":
        return _format_missed(notice)
    time = _format_to_minute(notice.time)
    reason_lines = [notice.reason] if notice.reason else []
    if notice.machines:
        names = ", ".join(notice.machines[:_MAX_MACHINES_IN_TEXT])
        omitted_count = len(notice.machines) - _MAX_MACHINES_IN_TEXT
        reason_lines.append(f"{names} and {omitted_count:,} more" if omitted_count > 0 else names)
    match notice.kind:
        case "alarm" | "watch":
            return [
                *(["Act now: do not wait for a planned stop"] if notice.urgent else []),
                *reason_lines,
                *_format_faults(notice),
                *filter(None, [format_trained_class(notice.diagnosis, notice.confidence)]),
                f"Sensor: {notice.sensor}",
                f"Since {time}, acknowledged" if notice.acknowledged else f"Since {time}",
            ]
        case "cleared":
            return [*reason_lines, f"Raised {_format_to_minute(notice.episode)}, cleared {time}"]
        case "silent":
            return [f"Nothing since {time}", *reason_lines]
        case "behind":
            return [*reason_lines, f"Alarms and blind spots after {time} may not be known yet"]
        case "heard" | "resolved" if notice.episode:
            return [
                f"The problem that began at about {_format_to_minute(notice.episode)} has ended",
                f"As of {time}. Any machine that is still affected has its own notice",
            ]
        case _:
            return [*reason_lines, f"Since {time}" if notice.rank else f"As of {time}"]


def _convert_units(notice: Notice, plant: Plant) -> Notice:
    """Convert the texts of an alarm. Those of a blind spot have names, and no measurements."""
    if notice.kind not in EPISODE_KINDS:
        return replace(notice, reason=notice.display_reason or notice.reason)

    def convert(item: Notice | EndedAlarm) -> str | None:
        return item.reason and convert_reason(item.reason, plant.get_display_units(item.machine))

    units = plant.get_display_units(notice.machine)
    return replace(
        notice,
        reason=convert(notice),
        missed=tuple(replace(alarm, reason=convert(alarm)) for alarm in notice.missed),
        findings=tuple(
            replace(finding, evidence=convert_evidence(finding.evidence, units))
            for finding in notice.findings
        ),
    )


def _get_category(notice: Notice) -> str:
    """Return the notice's key in ``_CATEGORY_TEXTS``: its kind, unless it is urgent."""
    if notice.urgent and notice.kind != "missed":
        return "down" if notice.kind == "behind" else "urgent"
    return notice.kind


def _sort_missed(notice: Notice) -> list[EndedAlarm]:
    return sorted(notice.missed, key=lambda alarm: (not alarm.urgent, -alarm.end))


def _format_missed(notice: Notice) -> list[str]:
    lines = [
        f"{'Urgent alarm' if alarm.urgent else 'Alarm'} of {alarm.machine}, from "
        f"{_format_to_minute(alarm.episode)} to {_format_to_minute(alarm.end)}"
        + (f": {alarm.reason}" if alarm.reason else "")
        for alarm in _sort_missed(notice)[:_MAX_MACHINES_IN_TEXT]
    ]
    if omitted_count := len(notice.missed) - len(lines):
        lines.append(f"And {omitted_count:,} more")
    return ["Eased or cleared before it could be notified", *lines]


def _to_missed_payload(alarm: EndedAlarm) -> dict[str, object]:
    fields = {key: value for key, value in asdict(alarm).items() if key != "id"}
    return fields | {"episode": format_time(alarm.episode), "end": format_time(alarm.end)}


def _format_faults(notice: Notice) -> list[str]:
    if notice.findings:
        return [
            f"{'Also' if index else 'Likely fault'}: "
            f"{format_fault(finding.fault.replace('_', ' '), finding.component)}, at "
            f"{finding.sensor}: {finding.evidence}"
            for index, finding in enumerate(notice.findings)
        ]
    fault = notice.fault and format_fault(notice.fault.replace("_", " "), notice.component)
    return [f"Likely fault: {fault}"] if fault else []


def _format_text_section(lines: Sequence[str], links: Mapping[str, str | None]) -> str:
    return "\n".join([*lines, *filter(None, links.values())])


def _format_markdown_section(lines: Sequence[str], links: Mapping[str, str | None]) -> str:
    headline, *details = map(text_to_markdown, lines)
    link_line = " · ".join(f"[{label}]({url})" for label, url in links.items() if url)
    return "  \n".join([f"**{headline}**", *details, link_line])


def _format_to_minute(time: int) -> str:
    return f"{format_time(time)[:16].replace('T', ' ')} UTC"
