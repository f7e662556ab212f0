"""The characteristic defect frequencies of a rolling-element bearing."""

import math
from typing import NamedTuple


class DefectOrders(NamedTuple):
    """Defect frequencies in orders of the bearing's shaft. An unknown frequency is NaN."""

    bpfo: float  # ball pass frequency of the outer race
    bpfi: float  # ball pass frequency of the inner race
    bsf: float  # ball spin frequency; a roller defect strikes both races, at twice this frequency
    ftf: float  # fundamental train frequency, which is the rotation of the cage


def defect_orders(
    rollers: int, roller_diameter: float, pitch_diameter: float, contact_angle: float = 0.0
) -> DefectOrders:
    """Compute the kinematic defect frequencies of a bearing with a rotating inner race.

    With r = (d / D) cos φ and n rollers: FTF = (1 − r) / 2, BPFO = n FTF, BPFI = n − BPFO and BSF =
    (D / 2d)(1 − r²). The diameters d and D are in the same unit, and φ is in degrees.

    Examples
    --------
    >>> round(defect_orders(9, 7.94, 39.04).bpfo, 3)
    3.585
    """
    if rollers < 1:
        raise ValueError(f"rollers must be at least 1, got {rollers!r}")
    if not 0 < roller_diameter < pitch_diameter:
        raise ValueError(
            f"roller_diameter must be positive and less than pitch_diameter "
            f"({pitch_diameter!r}), got {roller_diameter!r}"
        )
    ratio = roller_diameter / pitch_diameter * math.cos(math.radians(contact_angle))
    ftf = (1 - ratio) / 2
    bsf = pitch_diameter / (2 * roller_diameter) * (1 - ratio**2)
    return DefectOrders(rollers * ftf, rollers * (1 - ftf), bsf, ftf)
