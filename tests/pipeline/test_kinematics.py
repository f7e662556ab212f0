"""The shafts and forcing frequencies that a plant file compiles to."""

import numpy as np
import pytest

from judder.pipeline.extract.speed import get_window_rpm
from judder.pipeline.kinematics import get_kinematics
from judder.records.plant import parse_plant
from judder_models.features.spectra import compute_power_spectra
from tests.support.pipeline_driver import make_chunks


def compile_machine(table, sensor="de", top_level=""):
    settings = parse_plant(f"{top_level}\n[machines.a]\n{table}").get_settings("a")
    return get_kinematics(settings, sensor)


def list_hertz(kinematics, kind, rpm):
    return [row.compute_hertz(rpm) for row in kinematics.select_frequencies(kind)]


def test_two_gear_stages_give_each_shaft_mesh_and_bearing_its_speed():
    kinematics = compile_machine("""
        rpm = [900, 1480]
        drivetrain = [
          { type = "motor", poles = 4, line_frequency = 50, inverter = true },
          { type = "gear_stage", name = "stage 1", teeth = [23, 71] },
          { type = "gear_stage", name = "stage 2", teeth = [19, 83] },
          { type = "shaft", name = "roll", bearings = [{name = "DS", bpfo = 9.81, bpfi = 12.19}] },
        ]
        sensors.de.component = "roll"
    """)
    assert list_hertz(kinematics, "shaft", 1200) == pytest.approx([20, 6.4789, 1.4831], 1e-4)
    assert list_hertz(kinematics, "mesh", 1200) == pytest.approx([460, 123.099], 1e-4)
    (outer_race,) = kinematics.select_frequencies("outer_race")
    assert (outer_race.component, outer_race.part, outer_race.count) == ("roll", "DS", 22)
    assert outer_race.compute_hertz(1200) == pytest.approx(14.549, 1e-4)
    teeth = kinematics.select_frequencies("tooth")
    assert [(row.component, row.count) for row in teeth if row.shaft == kinematics.shafts[1]] == [
        ("stage 1", 71),
        ("stage 2", 19),
    ]
    assert kinematics.sensor_component == "roll"


@pytest.mark.parametrize(
    "omitted", ["", "sun_teeth = 21,", "planet_teeth = 39,", "ring_teeth = 99,"]
)
def test_planetary_stage_needs_any_two_tooth_counts(omitted):
    keys = "sun_teeth = 21, planet_teeth = 39, ring_teeth = 99, planet_count = 3"
    stage = f"{{ type = 'planetary', {keys.replace(omitted, '')} }}"
    kinematics = compile_machine(f"drivetrain = [{stage}]")
    assert list_hertz(kinematics, "shaft", 1200) == pytest.approx([20, 3.5])
    assert list_hertz(kinematics, "mesh", 1200) == pytest.approx([346.5])
    assert list_hertz(kinematics, "tooth", 1200) == pytest.approx([49.5, 346.5 / 39, 10.5])


def test_belt_makes_the_frequencies_behind_it_uncertain():
    kinematics = compile_machine("""drivetrain = [
        { type = "motor" },
        { type = "belt", pulley_diameters = [200, 400], length = 2500 },
        { type = "fan", vanes = 12, bearings = [{ type = "sleeve" }] },
    ]""")
    assert list_hertz(kinematics, "belt", 1500) == pytest.approx([6.2832], 1e-4)
    (vane_pass,) = kinematics.select_frequencies("vane_pass")
    assert (vane_pass.component, vane_pass.order) == ("fan", 6)
    assert vane_pass.tolerance > kinematics.shafts[0].tolerance == 0
    assert list_hertz(kinematics, "oil_whirl", 1500) == pytest.approx([0.445 * 12.5])


@pytest.mark.parametrize(
    ("rpm", "keys", "twice_line", "pole_pass"),
    [
        (2970, "poles = 2, line_frequency = 50", [100], [1]),
        (1785, "poles = 4", [120], [1]),
        (990, "name = 'm'", [100], [1]),
        (710, "name = 'm'", [], []),  # 8 poles at 50 Hz, or 10 at 60 Hz
        (1200, "poles = 4, line_frequency = 50, inverter = true", [82], [2]),
        (1200, "poles = 4, line_frequency = 50", [82], [2]),
    ],
)
def test_electrical_frequencies_follow_from_the_supply(rpm, keys, twice_line, pole_pass):
    kinematics = compile_machine(f"rpm = {rpm}\ndrivetrain = [{{ type = 'motor', {keys} }}]")
    assert list_hertz(kinematics, "twice_line", rpm) == pytest.approx(twice_line)
    assert list_hertz(kinematics, "pole_pass", rpm) == pytest.approx(pole_pass)


@pytest.mark.parametrize(
    ("designation", "expected_orders"),
    [  # BPFO, BPFI, 2×BSF and FTF, as the CWRU bearing data center gives them
        ("6205-2RS JEM SKF", (3.5848, 5.4152, 4.7135, 0.3983)),
        ("SKF 6203", (3.0530, 4.9469, 3.9874, 0.3817)),
    ],
)
def test_estimate_is_marked_and_its_tolerance_covers_the_true_orders(designation, expected_orders):
    kinematics = compile_machine(f"bearings = [{{ designation = '{designation}' }}]")
    kinds = "outer_race", "inner_race", "roller", "cage"
    for kind, expected in zip(kinds, expected_orders, strict=True):
        likely, *alternatives = kinematics.select_frequencies(kind)
        assert likely.is_estimate
        assert abs(expected / likely.order - 1) < likely.tolerance < 0.13
        expected_counts = [likely.count - 1, likely.count + 1] if "race" in kind else []
        assert [row.count for row in alternatives if row.is_alternative] == expected_counts


def test_known_ball_count_leaves_no_alternative():
    kinematics = compile_machine("bearings = [{ designation = '6309', rollers = 7 }]")
    assert [row.count for row in kinematics.select_frequencies("outer_race")] == [7]


@pytest.mark.parametrize("designation", ["22220 E", "NU 316", "63009", "7309 BE", "6399"])
def test_other_bearing_types_get_no_invented_frequencies(designation):
    kinematics = compile_machine(f"bearings = [{{ designation = '{designation}' }}]")
    assert [row.kind for row in kinematics.frequencies] == ["shaft"]
    assert [bearing.part for bearing in kinematics.bearings] == [designation]


@pytest.mark.parametrize("designation", ["6309", "skf 6309-2Z/C3", "6309 2RS1"])
@pytest.mark.parametrize("table_key", ["6309", "'SKF 6309'"])
def test_site_table_takes_precedence_over_the_estimate(table_key, designation):
    kinematics = compile_machine(
        f"drivetrain = [{{ type = 'pump', bearings = [{{ designation = '{designation}' }}] }}]",
        top_level=f"[bearings]\n{table_key} = {{ bpfo = 3.04, bpfi = 4.96 }}",
    )
    (row,) = kinematics.select_frequencies("outer_race")
    assert (row.order, row.tolerance, row.is_estimate) == (3.04, 0, False)


def test_standalone_keys_compile_to_the_frequencies_of_the_equivalent_drivetrain():
    standalone = compile_machine("""
        vanes = 5
        gears = [{ teeth = 23 }, { teeth = 71, ratio = 0.324 }]
        bearings = [{ bpfo = 3.05, bpfi = 4.95, ratio = 0.324 }]
    """)
    drivetrain = compile_machine("""drivetrain = [
        { type = "fan", vanes = 5 },
        { type = "gear_stage", teeth = [23, 71], bearings = [{ bpfo = 3.05, bpfi = 4.95 }] },
    ]""")
    actual, expected = (
        sorted((row.kind, round(row.order, 2)) for row in kinematics.frequencies)
        for kinematics in (standalone, drivetrain)
    )
    assert actual == expected


def test_parts_and_bands_apply_only_to_their_sensors():
    table = """
        bearings = [{ bpfo = 3.05, sensors = ["nde"] }]
        bands = [{ name = "low", order_range = [0, 1], sensors = ["nde"] }]
    """
    listed, other = compile_machine(table, "nde"), compile_machine(table, "de")
    assert (len(listed.select_frequencies("outer_race")), len(listed.bands)) == (1, 1)
    assert (other.select_frequencies("outer_race"), other.bands) == ([], ())
    assert [row.order for row in other.unobserved_frequencies] == [3.05]


def test_machines_of_one_type_share_their_kinematics():
    plant = parse_plant(
        "types.t.drivetrain = [{ type = 'pump', vanes = 5 }]\n"
        "machines.a.type = 't'\nmachines.b = { type = 't', label = 'B' }"
    )
    first, second = (get_kinematics(plant.get_settings(name), name) for name in "ab")
    assert first is second


BELT_FAN = "{ type = 'belt', pulley_diameters = [250, 355] }, { type = 'fan', vanes = 12 }"
FAN_ORDER = 0.99 * 250 / 355  # the belt slips
TWO_STAGES = "{ type = 'gear_stage', teeth = [23, 71] }, { type = 'gear_stage', teeth = [19, 83] }"


@pytest.mark.parametrize("rpm", [760, 1210, 1440])
@pytest.mark.parametrize(
    ("stages", "velocity_by_order", "tolerance"),
    [
        (BELT_FAN, {1: 0.6, FAN_ORDER: 2.5, 2 * FAN_ORDER: 0.5, 12 * FAN_ORDER: 1}, 0.002),
        (BELT_FAN, {FAN_ORDER: 2.5, 12 * FAN_ORDER: 1}, 0.015),
        (BELT_FAN, {1: 2, 2: 0.5}, 0.002),
        (TWO_STAGES, {23: 0.5, 19 * 23 / 71: 1.5, 38 * 23 / 71: 0.4}, 0.002),
    ],
)
def test_speed_is_found_whichever_shaft_has_the_strongest_tone(
    stages, velocity_by_order, tolerance, rpm
):
    table = f"rpm = [700, 1490]\ndrivetrain = [{{ type = 'motor' }}, {stages}]"
    time = np.arange(16_384) / 5120
    window = np.random.default_rng(0).normal(0, 0.3, len(time))
    for order, velocity in velocity_by_order.items():
        window += velocity * np.sin(2 * np.pi * order * rpm / 60 * time + order)
    (chunk,) = make_chunks([window], 5120, unit="mm/s")
    power = compute_power_spectra(np.array([window], np.float32))[0]
    settings = parse_plant(f"[defaults]\n{table}").defaults
    assert get_window_rpm(chunk, power, settings) == pytest.approx(rpm, rel=tolerance)
