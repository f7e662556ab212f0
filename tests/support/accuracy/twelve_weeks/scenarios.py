"""The scenarios of the twelve-week plant: what happens to a machine, and the expected results.

All times are days since the start of the simulation.
"""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from judder.records.times import DAY
from judder.simulation import START
from tests.support.accuracy.twelve_weeks.signals import DAY_COUNT, Effect, WindowState

ONSET_DAY = 45  # of most faults
DEFECT_DB_PER_DAY = 0.8


@dataclass(frozen=True)
class PlantScenario:
    """The input and the expected results of one machine."""

    effects: tuple[Effect, ...] = ()
    sends_rpm: bool = True  # whether the chunks report the speed
    has_rpm_range: bool = False  # whether the settings have a speed range instead of one speed
    settings: dict = field(default_factory=dict)  # overrides of MachineSettings
    layout: dict = field(default_factory=dict)  # overrides of PlantLayout
    rms: float = 0.1  # g

    # Expected results.
    healthy_until: float = inf  # before this day: no alarm, and at most `max_watches` episodes
    max_watches: int = 0
    ignored_until: float = 0  # earlier rows are not checked, because their scale is wrong
    known_by: float = 14  # deadline for the first condition other than `unknown`
    watch_by: float = inf
    alarm_by: float = inf
    checks_severity: bool = False  # `urgent` begins on day 60 or later; the rate is within 2×
    final_state: str | None = None  # if the machine is expected to end as `unknown`

    def is_healthy(self, time: int) -> bool:
        return self.ignored_until <= (time - START) / DAY < self.healthy_until


def override_state(start_day: float, end_day: float = inf, **values) -> Effect:
    """Return an effect that sets fields of the state from ``start_day`` until ``end_day``."""

    def apply_overrides(state: WindowState) -> None:
        if start_day <= state.day < end_day:
            vars(state).update(values)

    return apply_overrides


def draw_uniform(period: float, seed: int) -> float:
    """Return a random number from 0 to 1 that depends only on ``int(period)`` and ``seed``."""
    return np.random.default_rng([int(period), seed]).random()


def grow_defect(state: WindowState) -> None:
    if state.day >= ONSET_DAY:
        state.defect_db = -12 + DEFECT_DB_PER_DAY * (state.day - ONSET_DAY)


def draw_speed(state: WindowState) -> None:
    """Give each window a random speed, as a variable-speed drive does."""
    state.speed = state.rng.uniform(600, 1800) / 1480


def step_speed(state: WindowState) -> None:
    """Change to a random set point every 1.5 days."""
    state.speed = (600 + 1200 * draw_uniform(state.day / 1.5, 1)) / 1480


def shift_speed_slowly(state: WindowState) -> None:
    state.speed = (800 + 900 * state.day / DAY_COUNT) / 1480


def run_on_first_weekday(state: WindowState) -> None:
    state.speed *= state.day % 7 < 1


def run_on_last_weekday_near_neighbour(state: WindowState) -> None:
    state.speed, state.neighbour_db = state.speed * (state.day % 7 >= 6), -26


def run_in_shifts(state: WindowState) -> None:
    state.speed *= state.day % 7 < 5 and 0.25 <= state.day % 1 < 0.9


def drop_load_randomly(state: WindowState) -> None:
    """Unload in 45% of the windows, as a compressor does."""
    state.load_db = -8 * (state.rng.random() < 0.45)


def report_growing_load(state: WindowState) -> None:
    state.load = round(state.rng.uniform(30, 70 if state.day < 40 else 100))
    state.load_db = 10 * (state.load - 60) / 70


def simulate_winter(state: WindowState) -> None:
    progress = np.clip((state.day - 30) / 30, 0, 1)
    state.gain_db += 4 * progress
    state.temperature -= 25 * progress


def simulate_summer(state: WindowState) -> None:
    state.temperature += 25 * state.day / DAY_COUNT - 10


def add_loud_neighbour(state: WindowState) -> None:
    if state.day >= 30 and draw_uniform(state.day / 1.5, 2) < 0.25:
        state.neighbour_db = 8


def raise_temperature(state: WindowState) -> None:
    state.temperature += 75 * np.clip((state.day - ONSET_DAY) / 30, 0, 1)


def grow_unbalance(state: WindowState) -> None:
    state.unbalance = 6 ** np.clip((state.day - ONSET_DAY) / 35, 0, 1)


def raise_all_bands(state: WindowState) -> None:
    state.load_db = 0.2 * max(state.day - 28, 0)


def add_intermittent_rattle(state: WindowState) -> None:
    if state.day >= ONSET_DAY and round(state.day * 24) % 20 < 6:
        state.load_db = 12


def extend_window(state: WindowState) -> None:
    if state.day >= 52:
        state.window_length *= 2


def raise_sample_rate(state: WindowState) -> None:
    if state.day >= 35:
        state.rate, state.window_length = 2 * state.rate, 2 * state.window_length


def make_fault_scenario(*effects: Effect, **fields) -> PlantScenario:
    return PlantScenario(effects, **{"healthy_until": ONSET_DAY} | fields)


NO_RPM = {"sends_rpm": False, "settings": {"rpm": None}}
RPM_RANGE_ONLY = {"sends_rpm": False, "has_rpm_range": True}
NAMEPLATE_RPM_ONLY = {"sends_rpm": False}
NO_GEOMETRY = {"bearings": ()}
SLOW_MACHINE = {"rms": 0.006, "layout": {"rpm": 30, "rate": 1280, "window_length": 65_536}}
RAW_COUNTS = override_state(0, 30, unit="raw", scale=4096.0)
WRONG_SCALE = override_state(0, 3, scale=1000.0)
ISO_SETTINGS = {"iso_class": "medium-flexible"}

# A scenario's name seeds its machine, so renaming it changes its signals.
HEALTHY_SCENARIOS = {
    "steady": PlantScenario(),
    "steady, with nothing known": PlantScenario(**NO_RPM),
    "works shifts": PlantScenario((run_in_shifts,), **NAMEPLATE_RPM_ONLY),
    "a drive": PlantScenario((draw_speed,)),
    "a drive that holds each speed for a day or two": PlantScenario((step_speed,)),
    "a drive with only a range of speeds": PlantScenario((draw_speed,), **RPM_RANGE_ONLY),
    "a drive with only a range of speeds, which works shifts": PlantScenario(
        (draw_speed, run_in_shifts), **RPM_RANGE_ONLY
    ),
    "a drive with only a range of speeds, and a loud neighbour": PlantScenario(
        (draw_speed, add_loud_neighbour), max_watches=3, **RPM_RANGE_ONLY
    ),
    "a drive with no speed at all": PlantScenario((draw_speed,), max_watches=3, **NO_RPM),
    "speed creeps": PlantScenario((shift_speed_slowly,)),
    "speed creeps, with no `rpm`": PlantScenario((shift_speed_slowly,), max_watches=3, **NO_RPM),
    "speed creeps, with only the nameplate's": PlantScenario(
        (shift_speed_slowly,), max_watches=3, **NAMEPLATE_RPM_ONLY
    ),
    "15% faster from day 60": PlantScenario((override_state(60, speed=1.15),)),
    "a compressor that loads and unloads": PlantScenario((drop_load_randomly,)),
    "sends its `load`, which grows": PlantScenario((report_growing_load,)),
    "a load 5 dB heavier": PlantScenario((override_state(42, load_db=5),), max_watches=3),
    "a winter": PlantScenario((simulate_winter,), max_watches=3),
    "a summer": PlantScenario((simulate_summer,)),
    "a loud neighbour": PlantScenario((add_loud_neighbour,), max_watches=3),
    "a standby": PlantScenario((run_on_first_weekday,), known_by=28, **NAMEPLATE_RPM_ONLY),
    "a standby that first stands among neighbours": PlantScenario(
        (run_on_last_weekday_near_neighbour,), known_by=35, **NAMEPLATE_RPM_ONLY
    ),
    "30 rpm at 6 mg": PlantScenario(**SLOW_MACHINE),
    "a longer window from day 52": PlantScenario((extend_window,)),
    "twice the rate from day 35": PlantScenario((raise_sample_rate,)),
    "m/s² sent as g for three weeks": PlantScenario(
        (override_state(0, 21, scale=9.81),), ignored_until=29, known_by=32
    ),
    "stands for a month among neighbours": PlantScenario(
        (override_state(30, 60, speed=0, neighbour_db=-16),), **NAMEPLATE_RPM_ONLY
    ),
    "the sensor falls onto a shaking deck": PlantScenario(
        (override_state(50, is_attached=False, neighbour_db=-16),), final_state="sensor_fault"
    ),
    "the sensor falls off": PlantScenario(
        (override_state(50, is_attached=False),), final_state="sensor_fault"
    ),
}
FAULT_SCENARIOS = {
    "a defect": make_fault_scenario(grow_defect, watch_by=52, alarm_by=60, checks_severity=True),
    "a defect, with no geometry": make_fault_scenario(
        grow_defect, settings=NO_GEOMETRY, watch_by=60, alarm_by=66
    ),
    "a strong defect from its first window": make_fault_scenario(
        override_state(0, defect_db=6), healthy_until=0, watch_by=2
    ),
    "a strong defect from its first window, with no geometry": make_fault_scenario(
        override_state(0, defect_db=6), settings=NO_GEOMETRY, healthy_until=0, watch_by=2
    ),
    "a defect on a drive with only a range of speeds": make_fault_scenario(
        draw_speed, grow_defect, watch_by=60, alarm_by=66, **RPM_RANGE_ONLY
    ),
    "a defect on a drive with only a range of speeds, and no geometry": make_fault_scenario(
        draw_speed, grow_defect, settings=NO_GEOMETRY, watch_by=60, alarm_by=66, **RPM_RANGE_ONLY
    ),
    "a defect on a drive with no speed at all": make_fault_scenario(
        draw_speed, grow_defect, watch_by=60, alarm_by=66, **NO_RPM
    ),
    "a defect on a drive": make_fault_scenario(
        draw_speed, grow_defect, watch_by=55, alarm_by=63, checks_severity=True
    ),
    "a defect on a compressor": make_fault_scenario(
        drop_load_randomly, grow_defect, watch_by=55, alarm_by=66
    ),
    "15% faster and badly damaged": make_fault_scenario(
        override_state(60, speed=1.15, defect_db=9), healthy_until=60, alarm_by=62
    ),
    "a defect, and a longer window": make_fault_scenario(
        extend_window, grow_defect, watch_by=55, alarm_by=66
    ),
    "a defect, and twice the rate": make_fault_scenario(
        raise_sample_rate, grow_defect, watch_by=55, alarm_by=66
    ),
    "a defect, after a month of raw counts": make_fault_scenario(
        RAW_COUNTS, grow_defect, watch_by=55, alarm_by=66
    ),
    "a defect, after three days at 1,000 times the scale": make_fault_scenario(
        WRONG_SCALE,
        grow_defect,
        settings=ISO_SETTINGS,
        ignored_until=10,
        known_by=10,
        watch_by=55,
        alarm_by=66,
    ),
    "a defect at 30 rpm": make_fault_scenario(
        grow_defect, watch_by=60, alarm_by=70, **SLOW_MACHINE
    ),
    "a defect on a standby": make_fault_scenario(
        run_on_first_weekday,
        grow_defect,
        known_by=28,
        watch_by=60,
        alarm_by=74,
        **NAMEPLATE_RPM_ONLY,
    ),
    "unbalance on a drive": make_fault_scenario(
        draw_speed, grow_unbalance, watch_by=62, alarm_by=72
    ),
    "unbalance while its speed creeps": make_fault_scenario(
        shift_speed_slowly, grow_unbalance, watch_by=80
    ),
    "a defect while its speed creeps": make_fault_scenario(
        shift_speed_slowly, grow_defect, watch_by=55, alarm_by=70
    ),
    "a defect, and a tachometer that reads 0": make_fault_scenario(
        override_state(40, tachometer_gain=0), grow_defect, watch_by=62, alarm_by=68
    ),
    "slow wear that lifts all bands": make_fault_scenario(
        raise_all_bands, healthy_until=28, watch_by=56, alarm_by=72
    ),
    "a rattle that comes and goes": make_fault_scenario(
        draw_speed, add_intermittent_rattle, watch_by=66
    ),
    "a drive loses its load": make_fault_scenario(
        draw_speed, override_state(ONSET_DAY, gain_db=-10), watch_by=48
    ),
    "a bearing heats to 75 °C": make_fault_scenario(
        override_state(ONSET_DAY, temperature=75.0), watch_by=47
    ),
    "a sudden failure that clips its sensor": make_fault_scenario(
        override_state(ONSET_DAY, gain_db=12, full_scale=0.6), alarm_by=47
    ),
    "a bearing heats to 120 °C": make_fault_scenario(raise_temperature, watch_by=60, alarm_by=66),
}
SCENARIOS = HEALTHY_SCENARIOS | FAULT_SCENARIOS
