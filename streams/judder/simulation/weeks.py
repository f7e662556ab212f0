"""The plant of `judder demo --weeks`: four weeks with open alarms, a repair and a false alarm."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import dropwhile

from judder.records.chunk import Event, Record
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation.duty import Duty, OperatingPoint
from judder.simulation.faults import Fault
from judder.simulation.milling import MillingMachine
from judder.simulation.rotating import RotatingMachine
from judder.simulation.sampling import Sampling, merge_by_time
from judder.simulation.wireless import Ramp, WirelessSensor

HISTORY = 28 * DAY
_MILL_START = 26 * DAY
_REPAIR_TIME = 17 * DAY + 10 * HOUR + 30 * MINUTE
_MAX_DURATION = 100 * 365 * DAY
_PLANNER_NAME = "simulated planner"


def read_plant_text() -> str:
    """Return the TOML of this plant's plant file."""
    return files(__package__).joinpath("weeks_plant.toml").read_text(encoding="utf-8")


def generate_records(start: int, since: int = 0) -> Iterator[Record]:
    """Yield all machines' records in time order indefinitely, from `since` ns after `start`."""
    mill_sampling = Sampling(MINUTE, ("spindle",), start=start + _MILL_START)
    mill = MillingMachine("mill-1", tools=(("O1001/T1", 52),), sampling=mill_sampling)
    records = merge_by_time(
        *(machine.chunks(since=since) for machine in _build_rotating_machines(start)),
        mill.records(since=max(0, since - _MILL_START) // mill.cycle_time),
        *(sensor.generate_values(_MAX_DURATION) for sensor in _build_wireless_sensors(start)),
        _build_planner_events(start),
    )
    return dropwhile(lambda record: record.time - start < since, records)


def _build_rotating_machines(start: int) -> list[RotatingMachine]:
    single_sensor = Sampling(HOUR, ("drive-end",), window=8192, start=start)
    two_sensors = replace(single_sensor, sensors=("drive-end", "free-end"))
    pump = RotatingMachine(sampling=single_sensor, duty=Duty(daily_swing=6))
    fan = replace(pump, rpm=1485)
    loads = (OperatingPoint("loaded"), OperatingPoint("unloaded", load=0.3))
    spall = Fault("outer_race", 0.75, 16 * DAY, 12 * DAY, sensor="drive-end")
    repaired_fault = Fault("inner_race", 0.35, 7 * DAY, 10 * DAY, ends=_REPAIR_TIME)
    return [
        replace(pump, name="pump-1"),
        replace(pump, name="pump-2", sampling=two_sensors, faults=(spall,)),
        replace(pump, name="pump-3", faults=(repaired_fault,)),
        replace(pump, name="pump-4", faults=(Fault("flat", begins=26 * DAY),)),
        replace(pump, name="pump-5", faults=(Fault("misalignment", 2.8),)),
        replace(pump, name="pump-6", faults=(Fault("vane_pass", 1.0, 20 * DAY),)),
        replace(pump, name="compressor-1", duty=Duty(points=loads, labels="regime")),
        replace(pump, name="mixer-1", duty=Duty(shift=(14, 30), warm_up=HOUR)),
        replace(fan, name="fan-1", faults=(Fault("unbalance", 5.2, 15 * DAY, 13 * DAY),)),
        replace(fan, name="fan-2"),
    ]


def _build_wireless_sensors(start: int) -> list[WirelessSensor]:
    """Build a sensor whose battery runs low, and one on a motor that overheats."""
    sensor = WirelessSensor(sensor="motor", every=30 * MINUTE, start=start, battery=40)
    return [
        replace(sensor, machine="conveyor-1", battery_drain=1.2),
        replace(sensor, machine="conveyor-2", temperature_ramp=Ramp(22 * DAY, HISTORY, 38)),
    ]


def _build_planner_events(start: int) -> list[Event]:
    return [
        Event(
            "pump-5",
            start + 2 * DAY + 20 * MINUTE,
            "ack",
            by=_PLANNER_NAME,
            note="Align at the next planned stop",
        ),
        Event(
            "pump-3",
            start + 16 * DAY + 20 * MINUTE,
            "ack",
            by=_PLANNER_NAME,
            work_order="WO-1042",
            note="Bearing ordered",
        ),
        Event(
            "pump-3",
            start + _REPAIR_TIME,
            "repaired",
            by=_PLANNER_NAME,
            work_order="WO-1042",
            finding="Inner race spalled",
            fault="inner_race",
        ),
        Event(
            "pump-6",
            start + 21 * DAY + 20 * MINUTE,
            "false-alarm",
            by=_PLANNER_NAME,
            finding="The valve is now throttled",
        ),
    ]
