"""One table of two channels, in many layouts of delimited text."""

import re

import numpy as np
import pandas as pd

from judder.records.times import parse_time
from tests.support.inputs.recording_files import (
    TIME,
    X,
    Y,
    format_rows,
)

HEADER = "Time (s),X (g),Y (g)"
BODY = format_rows(TIME, X, Y)
START = parse_time("2024-03-15T14:00:00Z")
STAMPS = pd.Timestamp(START) + pd.to_timedelta(np.arange(3000), "ms")


def map_lines(transform, lines=(HEADER, *BODY)):
    return [transform(line) for line in lines]


def to_german_format(line):
    return line.replace(",", ";").replace(".", ",")


def to_quoted_format(line):
    return ",".join(f'"{cell}"' for cell in to_german_format(line).split(";"))


EQUIVALENT_LAYOUTS = {
    "semicolons": map_lines(lambda line: line.replace(",", ";")),
    "decimal commas": map_lines(to_german_format),
    "quoted decimal commas": map_lines(to_quoted_format),
    "tabs": map_lines(lambda line: line.replace(",", "\t")),
    "bars": map_lines(lambda line: line.replace(",", " | ")),
    "aligned": map_lines(lambda line: "".join(cell.rjust(14) for cell in line.split(","))),
    "one space": map_lines(lambda line: line.replace(",", " ")),
    "spaces after commas": map_lines(lambda line: line.replace(",", ", ")),
    "trailing delimiter": map_lines(lambda line: f"{line},"),
    "trailing delimiter in the data": [HEADER, *map_lines(lambda line: f"{line},", BODY)],
    "titles": ["Pump 7, drive end", "Operator,J,S", "2024", "", HEADER, *BODY],
    "padded titles": map_lines(to_german_format, ["Pump 7,,", "Serial,1234,", ",,", HEADER, *BODY]),
    "comments": ["# logger 2.1", f"# {HEADER}", *BODY],
    "row of units": ["Time,X,Y", "s,g,g", *BODY],
    "units in brackets": ["Time,X,Y", "[s],[g],[g]", "-----", *BODY],
    "row of dashes for units": [HEADER, "s,-,g", *BODY],
    "settings for each channel": ["Name,X,Y", "Sensitivity,98.7,101.2", "Unit,g,g", *BODY],
    "units after a slash": ["t / s,X / g,Y in g", *BODY],
    "blank rows": [HEADER, "", *BODY[:9], "", "  ", ",,", *BODY[9:], "", ",,"],
    "repeated header": [HEADER, *BODY[:700], HEADER, *BODY[700:]],
    "footer": [HEADER, *BODY, "", "Total,1.5,2.5", "Mean,0.1,0.2", "End of data"],
    "byte-order mark": [f"\ufeff{HEADER}", *BODY],
    "row numbers": [f",{HEADER}", *format_rows(range(3000), BODY)],
    "R's row numbers": [HEADER, *format_rows(range(1, 3001), BODY)],
    "text column": [f"site,{HEADER}", *map_lines(lambda line: f'"North, 2",{line}', BODY)],
    "minus signs": map_lines(lambda line: line.replace("-", "−")),
    "plus signs": [HEADER, *(f"{t:+.6E},{x:+.6E},{y:+.6E}" for t, x, y in np.c_[TIME, X, Y])],
    "accounting": map_lines(lambda line: re.sub(r"-([\d.]+)", r"(\1)", line)),
    "milliseconds": ["time_ms,X (g),Y (g)", *format_rows(np.arange(3000) / 10, X, Y)],
    "microseconds": ["t [µs],X (g),Y (g)", *format_rows(range(0, 300_000, 100), X, Y)],
}
