import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import InputError
from judder.records.times import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    format_duration,
    format_time,
    parse_duration,
    parse_time,
)

TIME = 1_772_352_000 * SECOND  # 2026-03-01T08:00:00Z


@given(st.integers(0, 2**63 - 1))
def test_time_round_trips_to_the_nanosecond(time):
    assert parse_time(format_time(time), require_zone=True) == time


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2026-03-01T08:00:00Z", TIME),
        ("2026-03-01t08:00:00z", TIME),
        ("2026-03-01 08:00", TIME),
        ("2026-03-01 08:00 UTC", TIME),
        ("2026-03-01", TIME - 8 * HOUR),
        ("2026-03-01T13:30:00+05:30", TIME),
        ("2026-03-01T08:00:00,25Z", TIME + SECOND // 4),
        ("2026-03-01T07:00:00.1234567899-01:00", TIME + 123_456_789),
        ("20260301T080000.123456789Z", TIME + 123_456_789),
    ],
)
def test_common_time_formats_are_parsed(text, time):
    assert parse_time(text) == time


@pytest.mark.parametrize(
    "text",
    [
        "",
        "noon",
        "01/03/2026",
        "2026-02-30",
        "2026-03-01T08:30.5Z",
        "2026-03-01T08:00:00.1+01:00.5",
    ],
)
def test_invalid_or_ambiguous_time_is_rejected(text):
    with pytest.raises(InputError, match="is not a time"):
        parse_time(text)


@pytest.mark.parametrize(
    ("text", "duration"),
    [
        ("500ms", SECOND // 2),
        ("0.1s", SECOND // 10),
        (" 20 MIN ", 20 * MINUTE),
        ("1h30m", 90 * MINUTE),
        ("1.5d", 36 * HOUR),
        ("2w", 14 * DAY),
    ],
)
def test_durations_are_parsed(text, duration):
    assert parse_duration(text) == duration


@pytest.mark.parametrize(
    "text", ["", "10", "0s", "-1s", "1y", "1e3s", "1,5h", "1h 30", "1month", "999999999999w"]
)
def test_invalid_or_ambiguous_duration_is_rejected(text):
    with pytest.raises(InputError, match="is not a duration"):
        parse_duration(text)


@given(st.text("0123456789-:.,+TZW smhd٣", max_size=32) | st.text(max_size=32))
def test_any_text_raises_at_most_input_error(text):
    for parse in (parse_time, parse_duration):
        try:
            assert isinstance(parse(text), int)
        except InputError as error:
            assert error.fix


def test_duration_is_formatted_in_a_readable_unit():
    texts = [format_duration(time) for time in (0, 90 * SECOND, 3.5 * HOUR, 40 * DAY)]
    assert texts == ["0 s", "90 s", "3.5 h", "40 days"]
