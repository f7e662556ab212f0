"""The results of the extract stage, which all later stages read and none changes."""

import math

import msgspec
import numpy as np

from judder.pipeline.admission.cadence import Cadence
from judder.pipeline.extract.context import NO_CONTEXT, RecordContext
from judder.pipeline.extract.indicators import IndicatorSet
from judder.pipeline.policy import Policy, Profile
from judder.records.chunk import Chunk, Measurement, SignalRecord
from judder.records.machine_settings import MachineSettings
from judder_models.arrays import FloatArray

MIN_POWER = 1e-30  # keeps the logarithm of an empty band finite


class Features(msgspec.Struct, gc=False):
    """All that can be measured of one record without its machine's history.

    The arrays are rows of the batch's matrices. A number that cannot be measured is NaN.
    """

    stream: str  # which of the sensor's record streams it belongs to
    unit: str  # of `rms`; empty if the record has no vibration level
    rate: float  # Hz, of the window that `power` is of; 0 without `power`
    sample_count: int  # of that window
    rpm: float | None  # measured, estimated from the spectrum, or else the nameplate's
    indicators: IndicatorSet  # the additional ones
    levels: FloatArray  # dB
    values: FloatArray
    ar_matrix: FloatArray  # (8, 8): the autoregressive fits of Lu et al. (2014)
    coarse_power: FloatArray  # (SPECTRUM_LINE_COUNT,)
    power: FloatArray  # of every spectral line
    tones: FloatArray  # (TONE_COUNT,) Hz, padded with 0
    # The row's `rms`, `peak`, `kurtosis`, `velocity_rms`, `order_*`, `band_*`, `displacement_pp`.
    row_values: list[float | None]
    rms: float
    peak: float
    kurtosis: float
    velocity: float  # mm/s unless `unit` is raw; it may cover only part of the ISO band
    stuck_fraction: float  # of the samples
    clipped_fraction: float
    tonality: float  # the strongest spectral line over the mean line
    level_db: float  # of `rms`
    edge_db: float  # of the quieter of the first and the last eighth of the window
    max_segment_db: float  # of its loudest eighth
    iso_zone: str | None = None
    note: str | None = None  # what could not be measured, and what that needs
    # Where a slow shaft extends the velocity band downwards: the level in the unextended band.
    unextended_velocity_db: float | None = None
    row_unit: str | None = None  # where `row_values` are not in `unit`
    battery: float | None = None  # %
    envelope: float | None = None  # g
    # The numbers that the sensor computed itself, which repeat exactly if it has frozen.
    reported_values: tuple[float | None, ...] = ()
    signal: SignalRecord | None = None  # in which faults can be searched for
    # Unless its levels cover the first shaft orders, it leaves the order pattern as it is.
    covers_shaft_orders: bool = True
    source: str = ""  # a baseline is valid only for the records of one source

    @property
    def waveform(self) -> Chunk | None:
        """The samples, which `ar_matrix`, the envelope and the search for impacts need."""
        return self.signal if isinstance(self.signal, Chunk) else None

    def compute_coarse_spectrum(self) -> FloatArray:
        """Return `coarse_power` in dB. A band that was not measured counts as empty."""
        return 10 * np.log10(np.fmax(self.coarse_power, 0) + MIN_POWER)


class Observation(msgspec.Struct, gc=False):
    """One record with its features, its settings and its timing."""

    record: Measurement  # with the time of its row
    features: Features
    settings: MachineSettings
    policy: Policy
    profile: Profile
    indicators: IndicatorSet  # the additional ones that its machine has
    cadence: Cadence  # of the record's stream
    duration: int  # ns of operation that the record represents
    measured_rpm: float | None  # `features.rpm`, unless that is the nameplate's
    is_rpm_estimated: bool  # from the spectrum, so it may be a neighbour's speed
    skips_components: bool = False  # their indicators are neither stored nor compared
    context: RecordContext = NO_CONTEXT
    knock_free_kurtosis: float = math.nan  # measured only where the kurtosis is high
