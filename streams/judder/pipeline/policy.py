"""Every threshold of the pipeline, each with its unit and its reason. Durations are in ns."""

from collections.abc import Mapping
from math import inf
from types import MappingProxyType

import msgspec

from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS, FaultThresholds
from judder.pipeline.extract.cuts.policy import CuttingPolicy
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.records.units import PROCESS_UNITS


class Limit(msgspec.Struct, frozen=True, gc=False):
    """The values at which a rule raises each condition."""

    watch: float = inf
    alarm: float = inf
    urgent: float = inf
    clear_fraction: float = 0.5  # a condition stays until the value is below this part of its limit
    hold_time: int = 0  # an alarm stays for this long after that


class LearningTarget(msgspec.Struct, frozen=True, gc=False):
    """An amount of data for a baseline. All three minimums must be reached."""

    record_count: int
    span: int = 0
    cut_count: int = 0


class NoiseFloors(msgspec.Struct, frozen=True, gc=False):
    """Two RMS levels in the unit of a signal."""

    faint: float  # below it, a running machine is unusually quiet
    noise: float  # below it, a signal with no sign of rotation is the sensor's own noise


class Profile(msgspec.Struct, frozen=True, eq=False):
    """The parameters that differ between continuous operation and machining.

    The extractor selects the profile. Later stages read its fields, and never the record's kind.
    """

    # Reaching any target of a tuple gives the baseline the maturity of that name.
    gating_targets: tuple[LearningTarget, ...]
    evaluating_targets: tuple[LearningTarget, ...]
    scoring_targets: tuple[LearningTarget, ...]
    # From this span on, a baseline that only gates can already raise a large step.
    early_evaluation_span: float = inf
    settles_when_scoring: bool = False
    fit_range_db: float = inf  # records further than this from the median RMS are not fitted
    limits_drift: bool = False  # a lasting rise is learned only up to `Policy.max_drift_db`
    estimates_speed_from_tones: bool = True
    allows_external_causes: bool = True
    has_conditions_per_regime: bool = False
    retains_damage: bool = True  # a named defect that has alarmed stays raised until an event
    excluded_rules: frozenset[str] = frozenset()


class Policy(msgspec.Struct, frozen=True):
    """The thresholds."""

    # Rules against the baseline. Limits are in dB above the upper edge of the normal range.
    overall: Limit = Limit(4, 6)  # a load or a season moves all levels by up to 5 dB
    band: Limit = Limit(4, 6)  # 6 dB is twice the amplitude
    load_allowance_db: float = 3  # of a rise that all bands share, this much is not counted
    shaft: Limit = Limit(5, 8, 20)  # two ISO zones span 8 dB
    min_fault_velocity: float = 0.7  # mm/s; below it, every class of machine is in zone A
    # The edges of a spall are rolled smooth, so its impacts fade while the damage stays.
    impacts: Limit = Limit(2.5, 4, hold_time=12 * HOUR)
    defect_growth: Limit = Limit(alarm=3)  # a named defect has doubled the power of a band
    severe: Limit = Limit(urgent=8)  # above the mean; bearings then have little life left
    fall: Limit = Limit(watch=7)  # below the lower edge; running in lowers levels by less
    spectrum_shape: Limit = Limit(watch=1)  # MD, as a multiple of the start of the stage `danger`
    # MD reacts to changes of 1 to 2 dB, such as a restart brings. It counts only together with a
    # band that has changed by this much, which is twice or half the power.
    min_shape_change_db: float = 3
    intermittent: Limit = Limit(watch=0.2)  # the fraction of isolated records over an alarm limit
    intermittent_record_count: int = 60  # that fraction is averaged over this many records,
    intermittent_time: int = 10 * MINUTE  # or over this time if it is longer
    disabled_rules: frozenset[str] = frozenset()  # for measuring what each rule contributes

    # Factors on those limits.
    sensitivity: Mapping[str, float] = MappingProxyType({"low": 1.5, "normal": 1.0, "high": 0.75})
    provisional_factor: float = 4 / 3  # until the baseline is settled, or robust and a day long

    # A new baseline has seen few records and few loads, so its normal range is widened. The margins
    # shrink to 0 as it reaches `representative`, or spans `representative_span`.
    representative: LearningTarget = LearningTarget(12, 20 * HOUR)
    representative_span: int = 7 * DAY
    sampling_margin_db: float = 5  # divided by the square root of the record count
    unseen_load_margin_db: float = 3
    unseen_broadband_margin_db: float = 4  # in addition, as far as low and high bands both change

    # A step without impacts that leaves 1× unchanged is attributed to a neighbour or a load, and
    # is then at most `watch`.
    step_db: float = 3
    step_record_count: int = 3  # a step rises within this many records,
    step_time: int = 2 * MINUTE  # or within this run-up time
    max_external_db: float = 15
    max_external_time: int = 7 * DAY
    max_speed_creep_db: float = 0.3  # a day; without a speed, a slower even rise may be the speed's
    # High frequencies do not travel from a neighbour, and a load raises the low bands too. So a
    # step of the bands above `high_frequency` alone is the bearing's own, as when it runs dry.
    high_frequency: float = 2500  # Hz
    high_frequency_step_db: float = 8.5  # 10 dB, less the scatter of a measurement
    high_frequency_contrast_db: float = 6  # above the rise of the lowest band

    # On a drive with only a range of speeds, the tones verify the estimated speed.
    tone_tolerance: float = 0.005  # relative, by which two tones match
    min_pattern_fraction: float = 0.65  # of the baseline's tones must recur
    # A few impacts in an otherwise normal window are knocks, which are at most `watch`.
    max_knock_count: int = 2
    min_knock_kurtosis: float = 5
    min_knock_revolutions: float = 4  # in a shorter window, a defect may strike as rarely
    typical_rpm: float = 1480  # assumed for that where the speed is unknown

    # Rules that need no baseline.
    fixed_clear_fraction: float = 0.9  # 0.5 would keep a machine in zone B at `alarm`
    fixed_urgent_factor: float = 1.6  # on the alarm limit: one more ISO zone
    high_velocity: float = 7.1  # mm/s; with no class and no limit, zone C of every class
    # Sound bearings on public test rigs reach an acceleration of 1 g, and a kurtosis of 20.
    high_acceleration: Limit = Limit(
        watch=1.2, clear_fraction=0.8
    )  # g RMS, without the strongest tones
    high_kurtosis: Limit = Limit(watch=30)
    normal_kurtosis: float = 10  # at which the severity is 0
    temperature: Limit = Limit(80, 95, 110, 0.8)  # °C; ordinary grease ages fast from 80
    temperature_range: float = 20  # °C below the watch limit, at which the severity is 0
    max_probe_temperature: float = 125  # °C; the top of common probes' range, and their error value
    heating: Limit = Limit(20, 40, clear_fraction=0.75)  # °C above the reference temperature
    reference_temperature_time: int = 3 * DAY  # of running; its maximum is the reference
    seasonal_drift: float = 0.5  # °C a day by which the reference may follow the weather
    dismissal_factor: float = 2**0.5  # `false-alarm` covers up to twice the dismissed power

    # Persistence. No delay is longer than half the time that the baseline spans.
    max_confirmation_time: int = DAY  # records that are further apart each decide alone
    max_record_age: int = 14 * DAY  # older records cannot outvote a value above an absolute limit
    raise_time: int = 20 * SECOND  # longer than an isolated impact or the closing of a valve
    clear_time: int = 5 * MINUTE
    confirmation_cut_count: int = 2  # consecutive cuts, because one may have met a hard spot
    recurrence_factor: int = 10  # a `watch` that returns is held for this many times its pause,
    recurrence_time: int = 30 * DAY  # up to this time; an unconfirmed `watch` also expires after it

    # Learning.
    continuous: Profile = Profile(
        gating_targets=(LearningTarget(6), LearningTarget(2, 20 * SECOND)),
        evaluating_targets=(LearningTarget(2, 30 * MINUTE),),
        # Fewer than 150 records gave early alarms on real bearings. A slow sensor gets a week.
        scoring_targets=(LearningTarget(150, 20 * MINUTE), LearningTarget(30, 7 * DAY)),
        early_evaluation_span=20 * SECOND,
        limits_drift=True,
    )
    machining: Profile = Profile(
        gating_targets=(LearningTarget(6, cut_count=3),),
        evaluating_targets=(LearningTarget(12, 20 * HOUR),),
        # A tool wears, so its baseline must be short.
        scoring_targets=(LearningTarget(60, cut_count=5), LearningTarget(30, cut_count=10)),
        settles_when_scoring=True,
        fit_range_db=2.5,  # entry and exit can be a quarter of a cut, and lie outside this
        estimates_speed_from_tones=False,
        allows_external_causes=False,
        has_conditions_per_regime=True,
        retains_damage=False,
        # Whole cycles are compared instead of single windows, and ISO 20816 omits machine tools.
        excluded_rules=frozenset(
            {"shaft", "band", "impacts", "overall", "severe", "fall", "intermittent"}
            | {"spectrum_shape", "high_velocity", "high_acceleration", "high_kurtosis"}
        ),
    )
    # An alarm halts learning. A baseline that has come this far then scores with what it has.
    min_halted_progress: float = 0.75
    settling_time: int = DAY  # of running; before that, a fast sensor has seen only a warm-up
    # Below this count, the two records that precede a confirmed step would move the normal range.
    robust_record_count: int = 20
    initial_fraction: float = 1 / 16  # of a sample; these first records give the initial level
    max_drift_db: float = 3  # of the RMS and the velocity above that level, as in a warm-up
    max_band_drift_db: float = 8  # of any other level; real bearings' bands run in by 7 dB
    normal_fraction: float = 0.95  # of the baseline's records lie below its upper edge
    outlier_db: float = 4  # outside the typical range, from which a record is not fitted
    speed_tolerance: float = 0.04  # relative; speeds within a motor's slip count as one
    rate_tolerance: float = 0.01  # relative; sample rates within it share a baseline,
    length_tolerance: float = 0.05  # and so do window lengths within this
    familiar_error_db: float = 0.4  # a larger standard error of prediction extends the baseline
    max_uncertainty_db: float = 8  # by which limits widen at an unfamiliar speed or load
    # An extension lies at most this far above the power law. More is wear, however slowly it came.
    extension_margin_db: float = 3
    extension_slope_db: float = 7  # in addition, for each factor of e in speed or each full load
    announced_extension: float = 0.1  # the growth of the speed range that gets an annotation

    # Operating state. A drop is in dB below the running level that the baseline predicts.
    stop_drop_db: float = 12
    featureless_stop_drop_db: float = 4  # where the signs of rotation have disappeared too
    max_run_in_db: float = 6  # by which the running level may sink as a machine runs in,
    run_in_time: int = 20 * MINUTE  # averaged over this time,
    run_in_record_count: int = 100  # and over at least this many records
    transient_speed: float = 0.7  # ln of a ratio: half the lowest speed that it has held
    edge_drop_db: float = 9  # of the first or last eighth of a window, during a start or stop
    noise_floors: Mapping[str, NoiseFloors] = MappingProxyType(
        {"g": NoiseFloors(0.01, 0.025), "mm/s": NoiseFloors(0.1, 0.3), "um": NoiseFloors(0.5, 1.0)}
        | {"g peak": NoiseFloors(0.03, 0.1), "gE": NoiseFloors(0.01, 0.025)}
        | {"um p-p": NoiseFloors(1.5, 3.0)}
        | dict.fromkeys(("raw", *PROCESS_UNITS), NoiseFloors(0.0, 0.0))
    )
    faint_velocity: float = 0.3  # mm/s
    slow_rpm: float = 600  # below it, the noise floors fall in proportion to the speed
    min_tonality: float = 20  # the strongest line over the mean line; white noise has about 8
    start_rise_db: float = 20  # above a quiet level that looked like running
    max_standstill_factor: float = 4  # on the sensor's noise: no standstill is louder
    min_pattern_tone_count: int = 3  # fewer tones cannot be recognized at another speed
    run_up_time: int = 15 * MINUTE  # a start or a coast-down is complete within it
    max_start_kurtosis: float = 5  # damage is impulsive, and a start is not
    scale_change_db: float = 37  # no load or failure changes all bands equally by this much
    same_shape_db: float = 4  # standard deviation of the bands' changes
    quiet_running_time: int = 7 * DAY  # after it, a much quieter running level is the normal one
    # A stop that is louder than a sensor's noise may be quiet running, and is taken for that after
    max_stop_time: int = 3 * DAY  # a weekend,
    known_stop_time: int = 30 * DAY  # or after this time, if the machine has restarted from it
    stuck_fraction: float = 0.25
    clipped_fraction: float = 0.005

    # The operating state where rotation cannot be measured.
    level_stop_drop_db: float = 9  # a stop must not raise `fall`
    # A step from a standstill's level is a first start if it comes within this time,
    first_start_time: int = 7 * DAY
    max_start_velocity: float = 4.5  # or if it stays below this velocity in mm/s,
    max_start_factor: float = 30  # and below this factor on the sensor's noise in acceleration
    max_standstill_velocity: float = 1.8  # mm/s, where zone C of the smallest machines begins
    stuck_values: LearningTarget = LearningTarget(50, 3 * DAY)  # of identical readings
    # A failed sensor reads exactly 0, as some do on a stopped machine. It is reported once that
    # has lasted this long, and this many times the machine's longest stop.
    min_zero_time: int = 7 * DAY
    zero_time_factor: float = 1.25
    low_battery: float = 20  # %; lithium cells then have weeks left
    restored_battery: float = 40  # %; a warm day raises a low reading by less

    # The trend. Each line is fitted over a record count, or over a time if that is longer.
    trend_spans: tuple[tuple[int, int], ...] = ((16, 10 * MINUTE), (60, 12 * HOUR), (200, 14 * DAY))
    min_trend_record_count: int = 8
    min_trend_db: float = 1.5  # by which a trend moves the level over its span
    min_trend_fit: float = 0.6  # the fraction of the variance that it explains

    cuts: CuttingPolicy = CuttingPolicy()  # finding cuts; tool wear, breakage and chatter
    faults: FaultThresholds = FAULT_THRESHOLDS  # naming faults


POLICY = Policy()
