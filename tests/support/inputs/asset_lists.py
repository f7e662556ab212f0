"""An asset list as a maintenance system exports it."""

import csv
import io

import numpy as np
import openpyxl

HEADER = ["Tag", "Description", "Area", "Power (kW)", "Mounting", "Speed (rpm)", "Criticality"]
HEADER += ["DE bearing", "DE BPFO", "DE BPFI", "Cost centre"]
TITLE = [["Asset register, all areas"], ["Plant:", "North"], []]
# The ISO group of a fan, for each power in kW.
CLASSES = {5.5: "fan", 15: "fan", 300: "fan", 1250: "large"}


def generate_assets(count=500):
    rng = np.random.default_rng(0)
    for number in range(count):
        power = list(CLASSES)[number % 4]
        mounting, criticality = (
            rng.choice(["Rigid", "Flexible"]),
            rng.choice(["High", "Medium", "Low"]),
        )
        tag = 70_000 + number if number % 7 == 0 else f"{number % 9}.P-{number}"
        label = f'Lüfter {number}, 6" inlet; "east" | west'
        area, speed = f"Kiln {number % 5}", [1480, 2950, 742.5][number % 3]
        yield [
            tag,
            label,
            area,
            power,
            str(mounting),
            speed,
            str(criticality),
            6205,
            3.585,
            5.415,
            4711,
        ]


ROWS = list(generate_assets())


def write_asset_list(path, rows, separator=",", encoding="utf-8"):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.title = "About"
        book.active.append(["Exported for the vibration survey"])
        sheet = book.create_sheet("Assets")
        for row in rows:
            sheet.append(row)
        book.save(path)
        return path
    text = io.StringIO()
    decimal_mark = "," if separator == ";" else "."
    formatted_rows = (
        [str(cell).replace(".", decimal_mark) if type(cell) is float else cell for cell in row]
        for row in rows
    )
    csv.writer(text, delimiter=separator).writerows(formatted_rows)
    path.write_bytes(text.getvalue().encode(encoding))
    return path
