"""The thresholds for cut detection and tool monitoring, each with its unit and its rationale."""

import msgspec

from judder.records.times import HOUR, MINUTE, SECOND


class LevelMargins(msgspec.Struct, frozen=True, gc=False):
    """The level differences, in dB, that separate the phases of a cut."""

    steady: float  # the maximum difference between windows of one steady part
    step: float  # the minimum step that a tool breakage causes
    air: float  # the minimum difference between air cutting and cutting
    # No cut is this far below the fresh tool's level, and no breakage is this far above it.
    large: float


class CuttingPolicy(msgspec.Struct, frozen=True):
    """The thresholds of a machine tool. Times are in ns, and wear is in percent.

    An edge is the tool's entry into the workpiece, or its exit.
    """

    # Cut detection.
    margins: LevelMargins = LevelMargins(steady=2.5, step=4, air=4, large=12)
    # Force is zero during air cutting, and doubles in a corner.
    force_margins: LevelMargins = LevelMargins(steady=2.5, step=4, air=9, large=12)
    # Most of a drive's power may be its own losses.
    drive_margins: LevelMargins = LevelMargins(steady=1, step=1.5, air=1.5, large=6)
    # Added to the expected tonality of noise, which exceeds the sum in 1 window of 1,000.
    tonality_margin: float = 7
    # A window at the noise floor is noise unless one bin has this fraction of its power.
    min_peak_fraction: float = 0.05
    # In Hz. If the speed is unknown, a lower tone is attributed to the spindle.
    min_tooth_pass_frequency: float = 20
    # A window contains air cutting if its first or last eighth is this far below its level.
    partial_drop_db: float = 6
    # A plateau needs this many windows, and this duration.
    plateau_windows: int = 3
    plateau_time: int = SECOND
    # The maximum time for which an edge stays at one level, until a regime has learned its own.
    edge_time: int = 3 * SECOND
    edge_factor: float = 1.5  # multiplies the longest excursion that a regime has shown
    edge_decay: float = 0.95  # multiplies that longest excursion after each cut
    # Multiplies `LevelMargins.step`. An edge about doubles the level, and a corner does less.
    edge_step_factor: float = 1.45
    ramp_factor: int = 3  # multiplies the hold time while the level is still changing
    # After a longer gap in the data, the gateway has omitted the air cutting between two cuts.
    max_gap: int = 5 * SECOND
    # The (window count, duration) at the start of a stream that may be either air or a cut.
    undetermined_limit: tuple[int, int] = (30, 10 * SECOND)
    # The (window count, duration) after which a signal with no air cutting and no edges starts a
    # new cut. No hard spot in the workpiece lasts this long.
    unmarked_cut_limit: tuple[int, int] = (3, 20 * SECOND)
    marked_cut_limit: tuple[int, int] = (30, 5 * MINUTE)  # any longer cut is split
    # For this long after a window with a cut name, a window without one is air cutting.
    name_timeout: int = 10 * MINUTE
    # Hz. Rapid moves shake a machine below this, so the level of an acceleration starts here.
    axis_cutoff_frequency: float = 75
    # Cuts with no steady part make an operation irregular once they outnumber the others by this
    # many. A first cut suffices once it has lasted `unmarked_cut_limit`.
    irregular_cut_count: int = 2
    min_shape_windows: int = 8  # a shorter cut does not count either way
    # The limits that replace the two above in an irregular operation, which needs longer averages.
    unmarked_cycle_limit: tuple[int, int] = (30, 2 * MINUTE)
    named_cycle_limit: tuple[int, int] = (30, HOUR)

    # Breakage.
    reference_fraction: float = 0.2  # of a cut, from which its own level is known
    min_breakage_time: int = 3 * SECOND // 2  # a hard spot or a rapid move is shorter
    rise_time_factor: float = 2  # multiplies the longest rise that the toolpath has shown
    # A step is sudden if `sudden_fraction` of it occurs within `sudden_windows`, or within
    # `sudden_time` if that is longer.
    sudden_windows: int = 2
    sudden_time: int = SECOND // 2
    sudden_fraction: float = 0.7
    # Cuts are regular after this many, if 3 in 4 have durations within a range of this ratio.
    regular_cut_count: int = 5
    regular_duration_ratio: float = 1.25
    # Fractions of the regular duration. Cutting that stops before the first is interrupted, and
    # from the second on the cut may be ending.
    early_exit_fraction: float = 0.75
    cut_end_fraction: float = 0.9

    # The spectrum of a cycle. Limits are (watch, alarm).
    reference_cycle_count: int = 5  # their median tolerates two abnormal cycles
    line_step_db: tuple[float, float] = (4, 12)  # consecutive good cycles scatter by about 1
    floor_step_db: tuple[float, float] = (12, 18)  # those of good cycles differ by up to 9
    max_common_step_db: float = 3  # of a step that all floors share, this much is not counted
    max_masking_db: float = 4  # of a line's rise below a stronger harmonic, this much is counted
    step_spread_factor: float = 4  # a step is at least this many median absolute deviations
    growth_db: tuple[float, float] = (4, 6)  # as for the bands of a rotating machine
    # Vibration moves in steps when the setup changes, while wear is gradual. Limits on growth and
    # wear are therefore raised by this multiple of the largest step between consecutive cycles.
    drift_factor: float = 2
    max_drift_db: float = 9  # of that allowance on wear
    # A steady pass repeats well, so its allowance is at most this many times its spread.
    drift_spread_factor: float = 20

    # Wear.
    fresh_cut_count: int = 3  # the fresh level is their median, which tolerates one outlier
    watch_wear: float = 12  # recorded cuts of a sharp tool scatter by about 5
    alarm_wear: float = 30  # recorded end mills exceeded it at 0.19 to 0.30 mm of flank wear
    clear_fraction: float = 0.5  # of a limit, below which its condition clears
    # The learned limits, as fractions of the wear at which earlier tools were changed.
    learned_watch_fraction: float = 0.6
    learned_alarm_fraction: float = 0.9
    # Limits are learned only from tool changes in this range of wear. An earlier change was
    # scheduled, and a later one came after the tool had failed.
    informative_wear_range: tuple[float, float] = (10, 100)
    # A tool change at up to this factor times a learned limit was prompted by that limit.
    prompted_change_factor: float = 1.25
    max_tool_changes: int = 5  # the number that are retained for learning

    # Chatter. The fractions are of a window's power.
    # Recorded stable cuts have under 0.1 outside the spindle's harmonics, excluding noise.
    min_asynchronous_fraction: float = 0.3
    min_tone_fraction: float = 0.08  # in one tone; noise and a damped resonance stay below it
    min_prominence: float = 30  # that tone's peak bin over the nearby bins; noise has about 8
    # The declared speed is wrong if none of its harmonics is this prominent, or if the tone has
    # an overtone of this ratio, as the tooth-pass frequency does.
    min_harmonic_prominence: float = 12
    max_overtone_ratio: float = 0.1
    chatter_time: int = 3 * SECOND // 2  # the ringing after an entry is shorter
