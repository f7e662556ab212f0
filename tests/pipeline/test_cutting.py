import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from judder.records.chunk import Chunk
from judder.records.machine_settings import MachineSettings
from judder.records.times import MINUTE, SECOND
from judder.simulation import MillingMachine, merge_by_time
from tests.support.pipeline_driver import get_column, list_transitions, make_chunks, run_pipeline

CUTTING = MachineSettings(kind="cutting")


def test_only_steady_phase_is_scored():
    mill = MillingMachine(tools=(("T1", None),))
    results = run_pipeline(mill.records(20), CUTTING)
    scored = {phase: [] for phase in ("air", "entry", "steady", "exit")}
    for row in results.rows[len(results.rows) // 2 :]:
        scored[mill.moment(row.time).phase].append(row.state == "running")
    assert not any(scored["air"] + scored["entry"] + scored["exit"])
    assert np.mean(scored["steady"]) > 0.85
    assert not results.alarms
    assert list_transitions(results.machines) == ["unknown", "ok"]


@pytest.mark.parametrize("pause", [0, 2 * MINUTE])
def test_alarm_is_raised_per_tool_life_and_cleared_by_tool_change(pause):
    mill = MillingMachine(tools=(("T1", 40),), pause=pause)
    results = run_pipeline(mill.records(120), CUTTING)
    alarms = [alarm for alarm in results.alarms if alarm.condition == "alarm"]
    assert [mill.moment(alarm.time).life for alarm in alarms] == [0, 1, 2]
    assert all(mill.moment(alarm.time).wear > 0 for alarm in results.alarms)
    assert sum(alarm.change == "cleared" for alarm in results.alarms) == 3
    assert len(results.learned) == 1


def test_healthy_tool_does_not_clear_alarm_of_other_tool():
    mill = MillingMachine(tools=(("T1", 40), ("T2", None)))
    records = [record for record in mill.records(80) if isinstance(record, Chunk)]
    records += [record for record in mill.records(120, since=80) if record.regime == "T2"]
    results = run_pipeline(records, CUTTING)
    assert (results.alarms[-1].condition, results.alarms[-1].regime) == ("alarm", "T1")
    assert "cleared" not in get_column(results.alarms, "change")
    assert results.machines[-1].condition == "alarm"
    assert {row.condition for row in results.rows if row.regime == "T2"} == {"ok", "unknown"}


@pytest.mark.parametrize(("faulty_cut_count", "expects_alarm"), [(1, False), (2, True)])
def test_debounce_counts_cuts(faulty_cut_count, expects_alarm):
    mill = MillingMachine(tools=(("T1", None),))
    records = [
        replace(record, scale=3.0)
        if 12 <= mill.moment(record.time).cut < 12 + faulty_cut_count
        else record
        for record in mill.records(20)
    ]
    results = run_pipeline(records, CUTTING)
    assert ("alarm" in get_column(results.rows, "condition")) == expects_alarm
    assert results.machines[-1].condition == "ok"


def test_supports_one_window_per_cut(healthy):
    windows = np.vstack([healthy[:80], 3 * healthy[80:90]])
    rows = run_pipeline(make_chunks(windows, interval=40 * SECOND), CUTTING).rows
    assert list_transitions(rows) == ["unknown", "ok", "watch", "alarm"]


def test_long_air_cutting_is_not_learned_as_cut():
    mill = MillingMachine(tools=(("T1", None),))
    cuts = list(mill.records(20))
    step = mill.sampling.interval
    air = [replace(cuts[i % 2], time=cuts[0].time - (1500 - i) * step) for i in range(1500)]
    results = run_pipeline(air + cuts, CUTTING)
    assert not results.alarms
    last_rows = results.rows[-19:]
    assert {row.state for row in last_rows if mill.moment(row.time).phase == "air"} == {"idle"}
    assert "running" in get_column(last_rows, "state")


def test_recorded_cuts_are_raised_only_when_amplified(data):
    cuts = [
        pd.read_csv(data / f"milling/nasa-case1-run{run}.csv")["vib_spindle"].to_numpy()
        for run in (1, 2, 3)
    ]
    windows = np.vstack([cut[: 35 * 256].reshape(35, 256) for cut in [*cuts, 2.5 * cuts[2]]])
    settings = MachineSettings(kind="cutting", baseline=50)
    rows = run_pipeline(make_chunks(windows, 250, None, unit="raw"), settings).rows
    states = get_column(rows, "state").reshape(4, 35)
    assert (states[:3, :3] == "idle").all()
    assert (states[2, 10:28] == "running").all()
    assert set(get_column(rows[:105], "condition")) == {"ok", "unknown"}
    assert rows[-1].condition == "watch"


def make_cut_chunks(healthy, shape, gains, **fields):
    """Return the chunks of one cut per value in `gains`.

    `shape` lists (gain, window count) segments. Those with gain 1 take the value from `gains`.
    """
    gain = [
        cut_gain if segment_gain == 1 else segment_gain
        for cut_gain in gains
        for segment_gain, count in shape
        for _ in range(count)
    ]
    windows = np.resize(healthy, (len(gain), 2048)) * 5 * np.array(gain)[:, None]
    return make_chunks(windows, interval=None, **fields)


@pytest.mark.parametrize("air", [0.1, 0.005])
@pytest.mark.parametrize("edge", [(4, 2), (4, 8), (0.35, 4)])
def test_long_entry_phase_is_not_learned_as_steady(healthy, air, edge):
    shape = [(air, 6), edge, (1, 30), edge]
    rows = run_pipeline(make_cut_chunks(healthy, shape, [1] * 10 + [2.8] * 3), CUTTING).rows
    assert set(get_column(rows[: len(rows) * 10 // 13], "condition")) == {"unknown", "ok"}
    assert rows[-1].condition == "alarm"


def test_low_amplitude_tool_is_not_classified_as_air_cutting(healthy):
    wear = np.r_[np.ones(50), np.full(10, 3)][:, None]
    roughing = make_chunks(20 * healthy[:60], interval=MINUTE, regime="rough")
    start = roughing[0].time + 30 * SECOND
    finishing = make_chunks(healthy[:60] * wear, interval=MINUTE, start=start, regime="finish")
    alarms = run_pipeline(merge_by_time(roughing, finishing), CUTTING).alarms
    assert [(alarm.condition, alarm.regime) for alarm in alarms] == [
        ("watch", "finish"),
        ("alarm", "finish"),
    ]
