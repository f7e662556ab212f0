"""Runs a scenario of the twelve-week plant through the pipeline, and checks the results."""

from dataclasses import replace
from math import inf

import numpy as np

from judder.records.machine_settings import MachineSettings
from judder.records.results import Results
from judder.records.times import DAY
from judder.simulation import START
from tests.support.accuracy.twelve_weeks.scenarios import (
    DEFECT_DB_PER_DAY,
    SCENARIOS,
    PlantScenario,
)
from tests.support.accuracy.twelve_weeks.signals import BEARING, PlantLayout, PlantMachine
from tests.support.pipeline_driver import create_pipeline, feed_records

LAYOUTS = (
    PlantLayout(),
    PlantLayout(rpm=2960, rate=12_800, window_length=8192, interval_hours=2),
    PlantLayout(rpm=985, rate=5120, window_length=8192, interval_hours=6),
    PlantLayout(rpm=1775, rate=25_600, window_length=16_384, interval_hours=3),
)
_EARLIEST_URGENT_DAY = 60


def build_scenario_input(name: str, seed: int, layout: PlantLayout):
    """Return the chunks and the ``MachineSettings`` of the scenario ``name``."""
    scenario = SCENARIOS[name]
    layout = replace(layout, **scenario.layout)
    machine = PlantMachine(name, seed, layout, scenario.rms)
    rpm_range = (layout.rpm * 600 / 1480, layout.rpm * 1800 / 1480)
    speed = {"rpm_range": rpm_range} if scenario.has_rpm_range else {"rpm": layout.rpm}
    settings = MachineSettings(**speed | {"bearings": (BEARING,)} | scenario.settings)
    return machine.generate_chunks(scenario.effects, scenario.sends_rpm), settings


def run_scenario(name: str, seed: int, layout: PlantLayout = LAYOUTS[0]) -> Results:
    chunks, settings = build_scenario_input(name, seed, layout)
    return feed_records(create_pipeline(settings), chunks)


def find_first_days(scenario: PlantScenario, results: Results) -> dict[str, float]:
    """Return the first day with any known condition, and with each condition after the fault began.

    The keys are ``known``, ``watch``, ``alarm`` and ``urgent``. A day is infinite for never.
    """

    def find_first_day(start_day, predicate):
        days = ((row.time - START) / DAY for row in results.rows if predicate(row))
        return next((day for day in days if day >= start_day), inf)

    onset_day = scenario.healthy_until
    return {
        "known": find_first_day(scenario.ignored_until, lambda row: row.condition != "unknown"),
        "watch": find_first_day(onset_day, lambda row: row.condition in ("watch", "alarm")),
        "alarm": find_first_day(onset_day, lambda row: row.condition == "alarm"),
        "urgent": find_first_day(onset_day, lambda row: row.urgent),
    }


def list_false_episodes(scenario: PlantScenario, results: Results) -> list:
    """Return the alarm changes that raised an episode while the machine was healthy."""
    return [
        change
        for change in results.alarms
        if scenario.is_healthy(change.time) and change.change == "raised"
    ]


def list_violations(name: str, results: Results) -> list[str]:
    """Describe each expectation of the scenario ``name`` that ``results`` do not meet."""
    scenario, rows = SCENARIOS[name], results.rows
    first_days, violations = find_first_days(scenario, results), []

    false_alarms = (
        row for row in rows if scenario.is_healthy(row.time) and row.condition == "alarm"
    )
    if row := next(false_alarms, None):
        violations.append(f"false alarm on day {(row.time - START) / DAY:.0f}: {row.reason}")
    episodes = list_false_episodes(scenario, results)
    if len(episodes) > scenario.max_watches:
        violations.append(f"{len(episodes)} false watches: {episodes[0].reason}")
    deadlines = {"known": scenario.known_by, "watch": scenario.watch_by, "alarm": scenario.alarm_by}
    for condition, deadline in deadlines.items():
        if (day := first_days[condition]) > deadline:
            violations.append(f"`{condition}` " + (f"on day {int(day)}" if day < inf else "never"))
    if scenario.alarm_by < inf and rows[-1].condition != "alarm":
        violations.append(f"ends as {rows[-1].condition}")
    last_active = [row for row in rows if row.state != "idle"][-1]
    if scenario.final_state != (last_active.state if last_active.condition == "unknown" else None):
        violations.append(f"ends as {last_active.state}")
    if scenario.checks_severity:
        violations += _list_severity_violations(first_days["urgent"], results)
    return violations


def _list_severity_violations(first_urgent_day: float, results: Results) -> list[str]:
    """Check the onset of ``urgent``, and the trend rate at the first alarm and at the end."""
    violations = []
    if first_urgent_day < _EARLIEST_URGENT_DAY:
        violations.append("`urgent` too early")
    elif first_urgent_day == inf:
        violations.append("`urgent` never")
    all_rates = [row.trend_rate for row in results.rows if row.condition == "alarm" and row.trend]
    rates = all_rates[:1] + all_rates[-1:]
    if not all(DEFECT_DB_PER_DAY / 2 <= rate <= 2 * DEFECT_DB_PER_DAY for rate in rates):
        violations.append(f"rates of {np.round(rates, 2)} dB per day")
    return violations
