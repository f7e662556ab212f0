"""The alarms that a band or a sensitivity would have raised on a sensor's history.

The whole pipeline scores stored records again, with only the rules that the setting affects.
Operators' events are left out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from operator import attrgetter

from msgspec.structs import replace

from judder.pipeline.admission.streams import LEVEL_UNITS
from judder.pipeline.baseline.files import build_baseline_model
from judder.pipeline.baseline.model import Baseline
from judder.pipeline.catalog import Catalog
from judder.pipeline.extract.component_indicators import select_indicators
from judder.pipeline.limits.grading import ALARM_SEVERITY, WATCH_SEVERITY
from judder.pipeline.limits.iso import get_iso_class
from judder.pipeline.limits.rules import Rule, build_rule_table
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.policy import POLICY
from judder.records.chunk import Chunk, LogEntry, Measurement
from judder.records.machine_settings import Band, MachineSettings
from judder.records.model_file import ModelFile
from judder.records.overall_values import QUANTITIES, OverallValues
from judder.records.plant import Plant
from judder.records.results import Row
from judder.records.times import format_duration
from judder.services.errors import NotFoundError
from judder.services.plant_settings.trial_results import Trial, TrialSubject, summarize_rows
from judder.services.trend_limits import select_baseline
from judder.services.waveforms import select_evenly_spaced_windows
from judder.storage.influx.archive import (
    ALL_KINDS,
    ArchivedWindow,
    list_archived_windows,
    read_archived_record,
)
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.row_values import query_newest_rows
from judder.storage.influx.scoring_context import query_scoring_context
from judder.text import format_count

_MAX_WINDOWS = 120
_MAX_READINGS = 4000
_RECORDS_PER_BATCH = 8


def run_band_trial(db: InfluxDatabase, subject: TrialSubject, band: Band) -> Trial:
    """Measure ``band`` on archived windows. Raises ``NotFoundError`` if none can show it."""
    machine, sensor, period, settings, saved_settings = subject
    archived = _list_running_windows(db, machine, sensor, period)
    bands = [(settings, band)]
    bands += [(saved_settings, saved) for saved in saved_settings.bands if saved.name == band.name]
    variants = [replace(base, bands=(replace(item, sensors=()),)) for base, item in bands]
    name = select_indicators(variants[0], sensor, ()).names[0]  # the bands come first
    pipelines = [
        _create_pipeline(variant, sensor, lambda rule: rule.name in (name, f"{name}_limit"))
        for variant in variants
    ]
    rows, *saved_rows = _score_records(pipelines, _read_windows(db, machine, archived))

    def get_level(row: Row) -> float | None:
        return (row.indicators or {}).get(name)

    points, episodes = summarize_rows(rows, get_level)
    if not points:
        raise NotFoundError(
            "The band cannot be measured on the archived windows",
            "It must lie within their frequency range, and orders need the machine's speed.",
        )
    notes = [_describe_windows(len(points), len(archived))]
    if not (band.watch or band.alarm):
        notes.append("Without limits, the band is compared with a baseline from the first windows.")
    saved_episodes = summarize_rows(saved_rows[0], get_level)[1] if saved_rows else None
    return Trial(points, band.watch, band.alarm, episodes, saved_episodes, notes)


def run_sensitivity_trial(
    db: InfluxDatabase, subject: TrialSubject, find_model: Callable[[str, str], ModelFile | None]
) -> Trial:
    """Compare stored records with the sensor's current baseline, and return their severities.

    ``find_model`` takes a machine and a model's id. Raises ``NotFoundError`` without a baseline.
    """
    machine, sensor, period, settings, saved_settings = subject
    context = query_scoring_context(db, machine, sensor, "severity", *period)
    model = find_model(machine, context.model_id) if context.model_id else None
    baseline = select_baseline(model, sensor, context) if model else None
    if baseline is None:
        raise NotFoundError(
            f"No trial is possible, because {sensor} has not run with a baseline in this period",
            "The sensitivity applies to a rise above the baseline.",
        )
    point, start = baseline.point, max(period[0], baseline.first)
    records: Iterable[Measurement]
    if point.window:
        archived = [
            window
            for window in _list_running_windows(db, machine, sensor, (start, period[1]))
            # An `onset` is a single loud window, which would decide alone among the few others.
            if (window.regime, window.stream or "") == (point.regime, point.source)
            and window.reason != "onset"
        ]
        records = _read_windows(db, machine, archived)
    else:
        records = _read_overall_values(db, machine, baseline, (start, period[1]))
    model = build_baseline_model(machine, replace(baseline, sensor=sensor))
    pipelines = [
        _create_pipeline(item, sensor, lambda rule: rule.uses_sensitivity, learn=False)
        for item in (settings, saved_settings)
    ]
    for pipeline in pipelines:
        pipeline.adopt(0, machine, model)
    rows, saved_rows = _score_records(pipelines, records)
    points, episodes = summarize_rows(rows, attrgetter("severity"))
    if not points:
        raise NotFoundError(f"No stored record of {sensor} can be compared with its baseline.")
    duration = format_duration(rows[-1].time - rows[0].time)
    regime = f" of the regime {point.regime}" if point.regime else ""
    notes = [
        _describe_windows(len(rows), len(archived))
        if point.window
        else f"It is based on the last {format_count(len(rows), 'reading')}.",
        f"The records span {duration}, and are compared with the current baseline{regime}.",
    ]
    _, saved_episodes = summarize_rows(saved_rows, attrgetter("severity"))
    return Trial(points, WATCH_SEVERITY, ALARM_SEVERITY, episodes, saved_episodes, notes)


def _list_running_windows(
    db: InfluxDatabase, machine: str, sensor: str, period: tuple[int, int]
) -> list[ArchivedWindow]:
    listed = list_archived_windows(db, machine, sensor, *period, kinds=ALL_KINDS)
    if not (windows := [window for window in listed if window.is_running]):
        raise NotFoundError(f"No window of the sensor {sensor} is archived in this period.")
    return windows


def _describe_windows(used_count: int, archived_count: int) -> str:
    return (
        f"It is based on {used_count:,} of {format_count(archived_count, 'archived window')}. "
        "The workers judge every window, so they can raise more alarms, and sooner."
    )


def _read_windows(
    db: InfluxDatabase, machine: str, archived: list[ArchivedWindow]
) -> Iterator[Measurement]:
    """Read a selection without their cuts, which would enable the rules of a machine tool."""
    for window in select_evenly_spaced_windows(archived, _MAX_WINDOWS):
        record = replace(read_archived_record(db, machine, window), time=window.time)
        yield replace(record, cut=None) if isinstance(record, Chunk) else record


def _read_overall_values(
    db: InfluxDatabase, machine: str, baseline: Baseline, period: tuple[int, int]
) -> list[OverallValues]:
    """Rebuild the newest readings that ``baseline`` applies to from their rows."""
    sensor, point = baseline.sensor, baseline.point
    main_level = next(name for name, unit in LEVEL_UNITS.items() if unit == point.unit)
    columns = [*dict.fromkeys([main_level, *QUANTITIES, "regime", "rate", "state"])]
    return [
        OverallValues(
            machine,
            sensor,
            row["time"],
            regime=point.regime,
            **{key: row[key] for key in QUANTITIES},
        )
        for row in query_newest_rows(db, machine, sensor, columns, period, _MAX_READINGS)
        if row["rate"] is None
        and (row["regime"] or None) == point.regime
        and row["state"] in ("running", "learning")  # a stop's row may have the nameplate speed
    ]


def _create_pipeline(
    settings: MachineSettings,
    sensor: str,
    is_enabled: Callable[[Rule], bool],
    *,
    learn: bool = True,
) -> Pipeline:
    """Create a pipeline with some of the rules. No repair is replayed, so it retains no damage."""
    settings = replace(settings, kind="rotating")
    limits, iso_class = settings.get_limits(sensor), get_iso_class(settings, sensor)
    indicators = select_indicators(settings, sensor, ())
    table = build_rule_table(limits, iso_class, indicators, POLICY.continuous, POLICY)
    policy = replace(
        POLICY,
        disabled_rules=frozenset(rule.name for rule in table.rules if not is_enabled(rule)),
        continuous=replace(POLICY.continuous, retains_damage=False),
    )
    return Pipeline(Catalog.from_plant(Plant(settings)), learn=learn, policy=policy, indicators=())


def _score_records(
    pipelines: Sequence[Pipeline], records: Iterable[Measurement]
) -> list[list[Row]]:
    """Return the rows of each pipeline. Only one batch of windows is in memory at a time."""
    rows_by_pipeline: list[list[Row]] = [[] for _ in pipelines]
    for batch in batched(map(LogEntry, records), _RECORDS_PER_BATCH, strict=False):
        for pipeline, rows in zip(pipelines, rows_by_pipeline, strict=True):
            rows.extend(pipeline.process(batch).rows)
    return rows_by_pipeline
