import json

import pytest

from judder.errors import RecordError
from judder.records.alarm import AlarmChange, compute_alarm_id, decode_alarm, encode_alarm

TIME = 1_772_352_000_000_000_001
CHANGE = AlarmChange("id", 'Süd "7"', TIME, TIME, "raised", "alarm", "de", reason="3–4 kHz up 9 dB")


def test_alarm_change_round_trips_as_json():
    data = encode_alarm(CHANGE)
    assert json.loads(data)["time"] == TIME
    assert decode_alarm(data) == CHANGE


def test_alarm_id_depends_on_every_argument():
    argument_lists = [("a", 1, "raised", 0), ("b", 1, "raised", 0), ("a", 2, "raised", 0)]
    argument_lists += [("a", 1, "eased", 0), ("a", 1, "eased", 1)]
    assert len({compute_alarm_id(*arguments) for arguments in argument_lists}) == len(
        argument_lists
    )


def test_fault_and_criticality_of_a_later_version_are_accepted():
    fields = json.loads(encode_alarm(CHANGE)) | {
        "fault": "oil_whirl",
        "findings": [{"fault": "oil_whirl", "sensor": "de", "evidence": "0.45×"}],
        "criticality": "safety",
    }
    change = decode_alarm(json.dumps(fields).encode())
    assert (change.fault, change.findings[0].fault) == ("oil_whirl", "oil_whirl")
    assert change.criticality == "safety"


@pytest.mark.parametrize(
    "fields", [{"v": 2}, {"time": 10**30}, {"episode": -1}, {"machine": 7}, {"condition": "bad"}]
)
def test_invalid_alarm_change_is_rejected(fields):
    with pytest.raises(RecordError):
        decode_alarm(json.dumps(json.loads(encode_alarm(CHANGE)) | fields).encode())
