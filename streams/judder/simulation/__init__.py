"""Simulated machines with known faults. The same settings always produce the same records."""

from judder.simulation.component_faults import ComponentFault
from judder.simulation.drivetrain import DrivetrainMachine
from judder.simulation.duty import Duty, OperatingPoint
from judder.simulation.faults import Fault
from judder.simulation.milling import MillingMachine
from judder.simulation.rotating import BEARING, RotatingMachine
from judder.simulation.sampling import START, TRIAXIAL, Sampling, merge_by_time

__all__ = [
    "BEARING",
    "START",
    "TRIAXIAL",
    "ComponentFault",
    "DrivetrainMachine",
    "Duty",
    "Fault",
    "MillingMachine",
    "OperatingPoint",
    "RotatingMachine",
    "Sampling",
    "merge_by_time",
]
