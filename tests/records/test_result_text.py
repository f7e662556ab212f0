"""Conversion of stored reasons and evidence to US units."""

import pytest

from judder.pipeline.diagnosis.faults.findings import FaultFinding
from judder.pipeline.limits.reasons import format_band
from judder.records.display_units import METRIC_UNITS, US_UNITS
from judder.records.result_text import convert_evidence, convert_reason


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("velocity 12.7 mm/s, ISO zone D", "velocity 0.5 in/s RMS, ISO zone D"),
        ("velocity 12.7 mm/s, limit 7.112", "velocity 0.5 in/s RMS, limit 0.28"),
        ("velocity 7.1 mm/s, limit 7.112", "velocity 0.28 in/s RMS, limit 0.28"),
        ("RMS 5.08 mm/s, limit 2.54", "RMS 0.2 in/s, limit 0.1"),
        ("RMS 50.8 um, limit 25.4", "RMS 2 mil, limit 1"),
        ("RMS 1.5 g, limit 1", "RMS 1.5 g, limit 1"),
        (
            "displacement 127 µm peak to peak, limit 76.2",
            "displacement 5 mil peak to peak, limit 3",
        ),
        ("band_50_hz 50.8 µm, limit 25.4", "band_50_hz 2 mil peak to peak, limit 1"),
        ("band_2 1.27e+03 mm/s, limit 254", "band_2 50 in/s RMS, limit 10"),
        ("temperature 100 °C, limit 95", "temperature 212 °F, limit 203"),
        ("temperature 82 °C, limit 82.4", "temperature 180 °F, limit 180"),
        ("temperature -5 °C, 25 above its usual", "temperature 23 °F, 45 above its usual"),
        (
            "1× shaft speed up 9 dB to 2.5 mm/s, rising 3 dB a day",
            "1× shaft speed up 9 dB to 0.0984 in/s RMS, rising 3 dB a day",
        ),
        (f"{format_band(4, 12_800)} up 9 dB", "192–240 kCPM up 9 dB"),
        (f"{format_band(0, 12_800)} up 9 dB", "0–48,000 CPM up 9 dB"),
        ("chatter at 1,250 Hz: 40% of the power", "chatter at 75,000 CPM: 40% of the power"),
        (
            "the band 800 to 1,600 Hz is 4.0 dB above",
            "the band 48,000 to 96,000 CPM is 4.0 dB above",
        ),
    ],
)
def test_converts_each_measurement_of_a_reason(reason, expected):
    assert convert_reason(reason, US_UNITS) == expected
    assert convert_reason(reason, METRIC_UNITS) == reason


def test_evidence_is_converted_and_names_of_parts_are_kept():
    parts = "bearing 80 °C: side of 60 Hz motor"
    figures = {"hertz": 105.5, "depth": 0.4, "sidebands": 0, "synchronous": 0}
    finding = FaultFinding("outer_race", "de", 3.58, 1.0, figures, "motor", parts)
    converted = convert_evidence(finding.evidence, US_UNITS)
    assert converted.startswith(f"{parts}: impacts at 3.58× (6,330 CPM, BPFO)")
