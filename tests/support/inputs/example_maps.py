"""The message maps in examples/maps, and messages that they accept."""

from pathlib import Path

import msgspec

from judder.records.overall_values import OverallValues
from judder.records.times import parse_time

EXAMPLE_MAP_DIRECTORY = Path(__file__).parents[3] / "examples" / "maps"
RECEIVE_TIME = parse_time("2026-03-01T08:00:00Z")
EXAMPLE_TOPICS = {
    "ncd": "ncd/plant",
    "twtg-neon": "v3/kiln@ttn/devices/neon-0417/up",
    "sensemore": "sensemore/CA:B8:41:00:00:07/device/ca:b8:41:00:00:07/measure/81f2/metadatas",
}


def encode_ncd_message(values: OverallValues) -> bytes:
    """Encode a message for examples/maps/ncd.toml. The y and z axes get lower levels."""
    data = {"mode": 0, "temperature": values.temperature}
    for axis, gain in (("x", 1), ("y", 0.8), ("z", 0.6)):
        data[f"{axis}_velocity_mm_sec"] = round(gain * values.velocity_rms, 2)
        data[f"{axis}_rms_ACC_G"] = round(gain * values.rms, 3)
        data[f"{axis}_max_ACC_G"] = round(gain * values.peak, 3)
    header = {"type": "sensor_data", "addr": values.machine, "received": values.time // 10**6}
    return msgspec.json.encode(
        header | {"battery_percent": str(values.battery), "sensor_data": data}
    )
