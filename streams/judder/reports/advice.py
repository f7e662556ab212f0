"""A description of each `fault` for maintenance planners, and the recommended action."""

from typing import NamedTuple


class FaultAdvice(NamedTuple):
    """The text that reports and the console show for one fault."""

    description: str  # a noun phrase
    action: str  # a complete sentence


FAULT_ADVICE = {
    "outer_race": FaultAdvice("a defect on a bearing's outer race", "Plan to replace the bearing."),
    "inner_race": FaultAdvice("a defect on a bearing's inner race", "Plan to replace the bearing."),
    "roller": FaultAdvice("a damaged rolling element", "Plan to replace the bearing."),
    "cage": FaultAdvice(
        "a damaged bearing cage", "Inspect the bearing soon: a cage can fail quickly."
    ),
    "bearing": FaultAdvice("a bearing defect", "Find which bearing it is, and plan to replace it."),
    "gear_tooth": FaultAdvice("a damaged gear tooth", "Inspect the teeth, and the oil for debris."),
    "unbalance": FaultAdvice(
        "unbalance", "Check the rotor for build-up or damage, then balance it."
    ),
    "misalignment": FaultAdvice("misalignment", "Check the coupling, the alignment and the feet."),
    "looseness": FaultAdvice("looseness", "Check the bolts, the fits and the foundation."),
    "belt": FaultAdvice("a worn or damaged belt", "Inspect the belt, its tension and the pulleys."),
    "lubrication": FaultAdvice(
        "a poorly lubricated bearing",
        "Lubricate the bearing. If the level does not fall, suspect damage and inspect it.",
    ),
    "cavitation": FaultAdvice(
        "cavitation",
        "Check the suction pressure, the strainer and the valves, and the pump's flow.",
    ),
    "vane_pass": FaultAdvice(
        "high vibration at vane pass",
        "Check the flow against the design point, then the vanes and their gap to the casing.",
    ),
    "rotor_bar": FaultAdvice(
        "broken rotor bars",
        "Confirm it from the motor's current, avoid starts, and plan to repair the rotor.",
    ),
    "electrical": FaultAdvice(
        "an electrical fault or an uneven air gap",
        "Check the supply's phases, the motor's feet and its air gap, and test the stator.",
    ),
    "gear_wear": FaultAdvice(
        "worn gears", "Inspect the flanks, the backlash and the alignment, and analyse the oil."
    ),
    "oil_whirl": FaultAdvice(
        "oil whirl in a sleeve bearing",
        "Check the oil's temperature and pressure, the bearing's clearance, and the alignment.",
    ),
    "chatter": FaultAdvice(
        "chatter",
        "Change the spindle's speed, or reduce the depth of cut or the overhang.",
    ),
}
