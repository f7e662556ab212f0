"""The cuts of a milling tool, streamed through Kafka and a worker into InfluxDB."""

import numpy as np
import pandas as pd
import pytest

from judder.records.times import parse_time
from tests.support.inputs.machining_passes import RATE, RPM, generate_signal, make_pass
from tests.support.reference_run import (
    compute_reference_results,
    find_row_differences,
    read_stored_rows,
)


def test_streamed_cuts_match_monitor_and_a_tool_change_starts_a_new_life(site, judder, tmp_path):
    for directory, levels in (("first", (1, 1, 1, 1.1, 1.2, 1.4, 1.5)), ("second", (1.05, 1.05))):
        (tmp_path / directory).mkdir()
        for cut, level in enumerate(levels, 1):
            samples = generate_signal(make_pass(level), "Nm", seed=cut).ravel()
            np.save(tmp_path / directory / f"{directory}-{cut}.npy", samples)
    options = f"--cuts --unit Nm --rate {RATE} --rpm {RPM} --machine mill --start".split()
    judder("monitor", "first", *options, "2025-01-06T00:00:00Z", "--out", "rows.csv")
    expected_rows = pd.read_csv(tmp_path / "rows.csv")

    site.start_worker()
    judder("publish", "first", *options, "2025-01-06T00:00:00Z", env=site.env)
    site.wait_for_rows(len(expected_rows))
    judder("event", "mill", "tool-changed", env=site.env)
    judder("publish", "second", *options, "2025-01-06T00:05:00Z", env=site.env)
    site.wait_for_rows(len(expected_rows) * 9 // 7)

    stored_rows = read_stored_rows(site)
    for row in expected_rows.to_dict("records"):
        stored_row = stored_rows["mill", row["sensor"], parse_time(row.pop("time"))]
        for name, value in row.items():
            expected = pytest.approx(value, 1e-6) if isinstance(value, float) else value
            assert stored_row.get(name) == (None if pd.isna(value) else expected), name
    assert expected_rows.condition.iloc[-1] == "alarm"
    reference = compute_reference_results(site)
    assert not find_row_differences(site, reference.rows)
    assert [change.change for change in reference.alarms] == ["raised", "escalated", "cleared"]
    last_row = reference.rows[-1]
    assert (last_row.cut, last_row.life, last_row.wear) == (
        "second-2",
        "tool #2",
        pytest.approx(5, abs=1),
    )
