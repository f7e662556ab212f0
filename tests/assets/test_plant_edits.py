"""An edit of a machine changes its values, and no other text of the plant file."""

import copy
import tomllib

import pytest

from judder.assets.plant_edits import edit_machines

HEAD = '# The north site\n[defaults]\nsite = "north"  # all of them\n\n'
TAIL = '\n# Do not touch\n[machines."a/b"]\nrpm   =   990\n'
LAYOUTS = {
    "inline lists": """[machines.fan]  # by the kiln
rpm = 1_480  # nameplate
limits = { velocity_watch = 3.5 }
drivetrain = [
  { type = "motor", poles = 4 },  # rewound
  { type = "fan", bearings = [{ name = "DE", designation = "6309" }] },
]
sensors.de.component = "motor"
""",
    "subtables": """[machines.fan]  # by the kiln
rpm = 1_480  # nameplate
[machines.fan.limits]
velocity_watch = 3.5
[[machines.fan.drivetrain]]
type = "motor"  # rewound
poles = 4
[[machines.fan.drivetrain]]
type = "fan"
[[machines.fan.drivetrain.bearings]]
name = "DE"
designation = "6309"
[machines.other]
[machines.fan.sensors.de]
component = "motor"
""",
    "dotted keys": """[machines]  # by the kiln
fan.rpm = 1_480  # nameplate
fan.limits.velocity_watch = 3.5
fan.drivetrain = [
  { type = "motor", poles = 4 },  # rewound
  { type = "fan", bearings = [{ name = "DE", designation = "6309" }] },
]
fan.sensors.de.component = "motor"
""",
}
BELT = {"type": "belt", "pulley_diameters": [180, 0.1 + 0.2]}
EDITS = {
    "change a limit": lambda table: table["limits"].update(velocity_watch=4.25),
    "add a limit": lambda table: table["limits"].update(velocity_alarm=7),
    "remove the limits": lambda table: table.pop("limits"),
    "empty a table": lambda table: table["sensors"]["de"].clear(),
    "add a label": lambda table: table.update(label='"Kiln" \\ fan\x7f ü [machines.x]'),
    "add a sensor": lambda table: table["sensors"].update(
        {"fan 1.a": {"limits": {"rms_watch": 1}}}
    ),
    "add a band": lambda table: table.update(bands=[{"name": "a", "order_range": [1, 2]}]),
    "insert a component": lambda table: table["drivetrain"].insert(1, BELT),
    "remove a component": lambda table: table["drivetrain"].pop(),
    "change a bearing": lambda table: table["drivetrain"][1]["bearings"][0].update(rollers=8),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_edit_retains_comments_and_other_text(layout, edit):
    text = HEAD + layout + TAIL
    document = tomllib.loads(text)
    expected = copy.deepcopy(document)
    edit(expected["machines"]["fan"])
    edited = edit_machines(text, document, {"fan": expected["machines"]["fan"]})
    assert tomllib.loads(edited) == expected
    assert edited.startswith(HEAD)
    assert edited.endswith(TAIL.lstrip())
    for retained in ("# by the kiln", "1_480  # nameplate", "# rewound"):
        assert retained in edited


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), "[machines.fan]\n"], ids=[*LAYOUTS, "empty"])
def test_machines_are_added_and_removed_together(layout):
    text = HEAD + layout + TAIL
    document = tomllib.loads(text)
    edited = edit_machines(text, document, {"fan": None, "50% x.y": {"rpm": [600, 900]}})
    machines = tomllib.loads(edited)["machines"]
    assert machines.keys() == document["machines"].keys() ^ {"fan", "50% x.y"}
    assert machines["50% x.y"] == {"rpm": [600, 900]}
    assert edited.startswith(HEAD)
    assert "rpm   =   990" in edited


@pytest.mark.parametrize(
    "text",
    ["", "# empty", "machines = { a = { rpm = 1 } }", "[machines.a]\r\nrpm = 1  # x\r\n"],
)
def test_machine_is_added_to_any_layout(text):
    document = tomllib.loads(text)
    edited = edit_machines(text, document, {"b": {"rpm": 2}})
    assert tomllib.loads(edited)["machines"] == document.get("machines", {}) | {"b": {"rpm": 2}}
    assert edited.count("\r\n") in (0, edited.count("\n"))
    assert ("\r" in edited, "#" in edited) == ("\r" in text, "#" in text)
