import csv

import pytest

from judder.records.results import Row
from judder.reports.csv_writer import open_row_writer


@pytest.mark.parametrize(
    ("name", "expected_cell"),
    [
        ('Pumpe "Süd", P-7', 'Pumpe "Süd", P-7'),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-Z", "'-Z"),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_escapes_formulas_in_names_but_not_negative_numbers(tmp_path, name, expected_cell):
    with open_row_writer(tmp_path / "rows.csv") as writer:
        writer.add([Row(1_700_000_000_500_000_000, name, "de", band_1=-12.5)])
    with (tmp_path / "rows.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["time"], row["machine"]) == ("2023-11-14T22:13:20.5Z", expected_cell)
    assert (row["band_1"], row["md"]) == ("-12.5", "")
