"""The HTML report of a scoring run, which accumulates pipeline results in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

import msgspec

from judder.records.alarm import AlarmChange
from judder.records.chunk import Chunk, LogEntry, SignalRecord
from judder.records.plant import Plant
from judder.records.results import Annotation, Results, Row
from judder.records.spectrum import SpectrumRecord
from judder.records.units import UNITS
from judder.reports.html.charts import Chart
from judder.reports.html.history import MachineHistory, SensorHistory
from judder.reports.html.operating_points import OperatingPointHistory
from judder.reports.html.page import write_page
from judder.reports.html.sensor_charts import build_sensor_charts
from judder.reports.html.trend_charts import TrendChartBuilder, build_sparkline
from judder.reports.html.verdict import (
    MachineVerdict,
    build_verdict,
    format_headline,
    get_display_status,
)

# These limits apply to the entire report, so the detail per sensor decreases as the fleet grows.
MAX_CHARTED_SENSORS = 300
_MAX_TREND_POINTS = 30_000
_MAX_RETAINED_SAMPLES = 2**23
_MAX_PENDING_ROWS = 20_000


class HtmlReport:
    """A report builder. Call `add` for each batch, and then `write`."""

    def __init__(self, title: str, plant: Plant | None = None, live: bool = False) -> None:
        """If `live` is true, a machine whose data ends before that of the others is silent."""
        self.is_live = live
        self.title = title
        self.plant = plant or Plant()
        self._machines: dict[str, MachineHistory] = {}
        self._sensor_count = self._operating_point_count = self._excluded_count = 0
        # Rows are buffered, because one batch has too few rows per sensor for NumPy to be
        # efficient.
        self._pending_rows: dict[SensorHistory | OperatingPointHistory, list[Row]] = defaultdict(
            list
        )
        self._pending_count = 0

    def add(self, entries: Sequence[LogEntry], results: Results) -> None:
        """Add a batch of log `entries`, and the pipeline's `results` for them."""
        records = (entry.record for entry in reversed(entries))  # of duplicates, the first is used
        # At one time, a sensor may have a waveform, which has a peak, and several spectra.
        signals = {
            (r.machine, r.sensor, r.time, r.rate, UNITS[r.unit][0], isinstance(r, Chunk)): r
            for r in records
            if isinstance(r, Chunk | SpectrumRecord)
        }
        windows_by_point: dict[OperatingPointHistory, list[tuple[Row, SignalRecord]]] = defaultdict(
            list
        )
        model_baselines = {
            (spectrum.machine, spectrum.sensor, spectrum.time): spectrum.baseline
            for spectrum in results.spectra
        }
        for row in results.rows:
            sensor, key = self._get_sensor(row), (row.machine, row.sensor, row.time)
            self._pending_rows[sensor].append(row)
            if row.rate is None:  # overall values have no waveform
                continue
            signal = signals[*key, row.rate, row.unit, row.peak is not None]
            is_unscored = row.state == "sensor_fault" or (
                row.state == "idle" and not sensor.operating_points
            )
            sensor.unscored_chunk = (
                _copy_chunk(signal) if is_unscored and isinstance(signal, Chunk) else None
            )
            if row.state in ("learning", "running"):
                operating_point = sensor.get_operating_point(row, signal)
                self._operating_point_count += operating_point.row is row
                self._pending_rows[operating_point].append(row)
                windows_by_point[operating_point].append((row, signal))
                operating_point.model_baseline = (
                    model_baselines.get(key) or operating_point.model_baseline
                )
        for operating_point, pairs in windows_by_point.items():
            operating_point.add_windows(
                pairs, _MAX_RETAINED_SAMPLES // max(self._operating_point_count, 8)
            )
        for machine_row in results.machines:
            self._machines[machine_row.machine].row = machine_row
        log_entries: list[AlarmChange | Annotation] = [*results.annotations, *results.alarms]
        for log_entry in sorted(log_entries, key=lambda log_entry: log_entry.time):
            if machine := self._machines.get(log_entry.machine):
                machine.log.append(log_entry)
                machine.log_entry_count += 1
                machine.episode_count += (
                    isinstance(log_entry, AlarmChange) and log_entry.change == "raised"
                )
        self._excluded_count += len(results.rejected_entries) + len(results.late_rows)
        self._pending_count += len(results.rows)
        if self._pending_count >= _MAX_PENDING_ROWS:
            self._flush_pending_rows()

    def write(self, path: Path | str) -> None:
        """Write the report to `path` as one HTML file."""
        self._flush_pending_rows()
        machines = self._machines.values()
        now = max(machine.last_time for machine in machines) if self.is_live and machines else None
        verdicts = [
            build_verdict(machine, self.plant.get_settings(machine.name), now)
            for machine in machines
        ]
        verdicts.sort(key=attrgetter("sort_key"))
        # All leading sensors get charts before any other sensor does.
        leading_sensors = [verdict.machine.leading_sensor for verdict in verdicts]
        sensors = [sensor for verdict in verdicts for sensor in verdict.machine.sensors.values()]
        headline, status_summary = format_headline(verdicts)
        write_page(
            path,
            "report.html",
            title=self.title,
            headline=headline,
            status_summary=status_summary,
            verdicts=verdicts,
            sensors=sensors,
            charted_sensors=set(
                list(dict.fromkeys(leading_sensors + sensors))[:MAX_CHARTED_SENSORS]
            ),
            excluded_count=self._excluded_count,
            build_charts=self._build_charts,
            build_sparkline=build_sparkline,
            get_display_status=get_display_status,
        )

    @property
    def _max_trend_points(self) -> int:
        return min(max(_MAX_TREND_POINTS // max(self._sensor_count, 1), 100), 600)

    def _build_charts(self, verdict: MachineVerdict, sensor: SensorHistory) -> Iterator[Chart]:
        machine = verdict.machine
        trend_builder = TrendChartBuilder(machine.first_time, machine.last_time, verdict.since)
        return build_sensor_charts(
            sensor, trend_builder, verdict.settings, 2 * self._max_trend_points
        )

    def _get_sensor(self, row: Row) -> SensorHistory:
        """Return the history of the row's sensor, and create it if it is new."""
        if (machine := self._machines.get(row.machine)) is None:
            machine = self._machines[row.machine] = MachineHistory(row.machine)
        if (sensor := machine.sensors.get(row.sensor)) is None:
            sensor = machine.sensors[row.sensor] = SensorHistory(row)
            self._sensor_count += 1
        return sensor

    def _flush_pending_rows(self) -> None:
        for history, rows in self._pending_rows.items():
            history.add_rows(rows, self._max_trend_points)
        self._pending_rows.clear()
        self._pending_count = 0


def _copy_chunk(chunk: Chunk) -> Chunk:
    """Copy `chunk`, so that its samples do not keep a larger buffer in memory."""
    return msgspec.structs.replace(chunk, samples=bytes(chunk.samples))
