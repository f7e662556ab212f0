"""Conversion of a maintenance system's asset list to a plant file.

`table` finds the header and the rows of a spreadsheet, `fields` recognizes its columns, and `cells`
parses their values. `asset_list` reads the rows, `machines` builds each row's settings, and
`plant_text` formats the file.
"""

from judder.assets.asset_list import read_assets
from judder.assets.plant_text import format_plant_text
from judder.assets.row_reader import ImportOptions

__all__ = ["ImportOptions", "format_plant_text", "read_assets"]
