"""Tests how a search is matched against texts."""

import pytest

from judder.services.search import SearchQuery


@pytest.mark.parametrize(
    ("search", "texts", "is_match"),
    [
        ("Line 1", ["pump-3", "Line 1"], True),
        ("Line 1", ["pump-1", "Line 10"], False),
        ("Line 1", ["Line feed pump 1", "Line 2"], False),
        ("line1", ["Line 01"], True),
        ("hall a", ["fan-a", "Hall B"], False),
        ("pump 7", ["Pump P-7"], True),
        ("pump-1", ["pump-12"], False),
        ("4711", ["WO-2027-004711"], True),
        ("WO-47", ["WO-4711"], False),
        ("north 4711", ["North", "WO-4711"], True),
        ("kuhlwasser", ["Kühlwasserpumpe"], True),
        ("SÉCHEUR", ["secheur"], True),
        ("lodz torre strasse", ["Łódź", "Tørre", "Straße"], True),
        ("水泵", ["冷却水泵一号"], True),
        ("outer race", ["outer_race"], True),
        (".*", ["pump"], False),
        (" ", ["pump"], True),
    ],
)
def test_search_matches_words_in_part_and_numbers_whole(search, texts, is_match):
    assert SearchQuery(search).is_match(texts) == is_match
