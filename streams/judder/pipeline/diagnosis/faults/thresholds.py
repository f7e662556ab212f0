"""The thresholds for identifying a fault. docs/accuracy.md describes how they were set."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FaultThresholds:
    """The thresholds of the signatures, and of the accumulation of evidence."""

    # The shaft revolutions of unambiguous symptoms that confirm a fault.
    revolutions: float = 12.0
    # The cap on evidence, where 1 confirms a fault. It sets how long a repaired fault is reported.
    max_weight: float = 4.0
    # The minimum modulation depth, from 0 to 1. Healthy bearings have real but shallow impact
    # trains at their defect frequencies, which become prominent in any long enough recording.
    depth: float = 0.12
    # Factors on `depth` for a train that matches no bearing geometry, for one that a drive's
    # electrical frequency could also cause, and for a cage, which resembles belts and random
    # impacts.
    unmatched_depth_factor: float = 1.5
    drive_depth_factor: float = 2.0
    cage_depth_factor: float = 2.5
    # The prominence that noise reaches in about 1 window of 100, at a given order and at any order.
    noise_prominence: float = 20.0
    noise_prominence_at_any_order: float = 28.0
    # The prominence above that of noise, summed over all windows, that confirms a fault.
    excess_prominence: float = 25.0
    # The minimum distance of a train from every integer order, in standard errors.
    separation: float = 2.5
    # The maximum relative shift of a defect frequency by slip and by the contact angle.
    slip: float = 0.03
    # The minimum FM4 of the part that repeats each revolution. Noise has 3, healthy gears up to 6.
    fm4: float = 8.0
    # The FM4 from which an impact counts although the mesh is weak. Rattling gears reach 14.
    distinct_fm4: float = 16.0
    # The factor by which NA4 must exceed its initial value, if FM4 alone is not sufficient.
    na4_growth: float = 10.0
    # A train below this depth is only a candidate, unless the signal's RMS in g is this high or a
    # band has grown by this many dB. Sound bearings of quiet pumps reach a depth of 0.18.
    faint_depth: float = 0.2
    faint_rms: float = 0.5
    faint_growth_db: float = 1.5
    # The minimum depth of the impacts of a planetary stage's tooth, over eight harmonics.
    comb_depth: float = 0.08
    # Growth above the normal range, in dB: of a mesh's harmonics or sidebands, of a line such as
    # vane pass, and of the floor. Ultrasound guides grease a bearing at 8 dB above its mean.
    mesh_growth_db: float = 4.0
    line_growth_db: float = 6.0
    floor_growth_db: float = 6.0
    # The RMS velocity in mm/s from which a line counts without a baseline. It is between the
    # usual limits on twice the line frequency for new motors and for those in service.
    line_velocity: float = 1.2
    # The RMS in g from which the harmonics of a mesh count as wear without a baseline.
    worn_mesh_level: float = 0.2
    # The amplitude of pole-pass sidebands over that of their carrier: -26 dB.
    pole_pass_ratio: float = 0.05
    # The displacement of oil whirl over that at 1×.
    whirl_ratio: float = 0.25
    # The RMS in g from which a floor counts without a baseline: above 2 kHz with irregular impacts,
    # and from 0.5 kHz up with modulation at vane pass. Without that, cavitation needs twice this.
    dry_bearing_floor: float = 0.2
    cavitation_floor: float = 0.35


FAULT_THRESHOLDS = FaultThresholds()
