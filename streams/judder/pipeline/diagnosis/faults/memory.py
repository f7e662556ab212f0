"""One sensor's accumulated fault evidence, and the rate limit on its fault searches."""

import msgspec

from judder.pipeline.diagnosis.faults.evidence import CONFIRM_WEIGHT, Evidence
from judder.pipeline.diagnosis.faults.order_patterns import OrderPattern
from judder.pipeline.diagnosis.faults.signatures import DAMAGE_FAULTS
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS
from judder.pipeline.diagnosis.faults.window import GearReference
from judder.records.literals import FaultName
from judder.records.times import MINUTE

# The budget refills by one search per this many windows, plus one per this much time.
_REFILL_WINDOWS, _REFILL_TIME = 64, 15 * MINUTE
_MIN_REFILL_TIME = MINUTE  # for which those windows must last, while no fault is suspected
# A burst of searches is limited to the larger of these.
_BURST_REVOLUTIONS, _BURST_WINDOWS = 200.0, 6
_INITIAL_REVOLUTIONS = 24.0  # a new sensor is searched in a burst for this long
_CHANGE_FACTOR = 1.2  # a larger change of RMS or kurtosis since the last search allows a burst


class SearchBudget(msgspec.Struct, gc=False):
    """A leaky-bucket rate limit, because a search costs several times the rest of a window."""

    used_revolutions: float = 0.0  # searched, and not yet refilled
    searched_revolutions: float = 0.0  # in total
    time: int = 0  # of the latest window
    rms: float = 0.0  # at the latest search
    kurtosis: float = 0.0  # at the latest search

    def try_acquire(
        self, time: int, revolutions: float, rms: float, kurtosis: float, is_undecided: bool
    ) -> bool:
        """Return whether to search this window, and if so charge its `revolutions`.

        `is_undecided` allows a burst, because some evidence is still accumulating or decaying.
        """
        gap = abs(time - self.time)
        window_share = 1 / _REFILL_WINDOWS
        if not is_undecided:
            window_share = min(window_share, gap / _MIN_REFILL_TIME)
        refill = revolutions * (window_share + gap / _REFILL_TIME)
        self.used_revolutions, self.time = max(self.used_revolutions - refill, 0.0), time
        if self.used_revolutions > 0:
            may_burst = (
                is_undecided
                or self.searched_revolutions < _INITIAL_REVOLUTIONS
                or not self.rms / _CHANGE_FACTOR <= rms <= self.rms * _CHANGE_FACTOR
                or kurtosis > self.kurtosis * _CHANGE_FACTOR
            )
            capacity = max(_BURST_REVOLUTIONS, _BURST_WINDOWS * revolutions)
            if not may_burst or self.used_revolutions + revolutions > capacity:
                return False
        self.used_revolutions += revolutions
        self.searched_revolutions += revolutions
        self.rms, self.kurtosis = rms, kurtosis
        return True


class FaultMemory(msgspec.Struct, omit_defaults=True):
    """The state that one sensor's fault searches carry from window to window."""

    note: str | None = None  # which fault the latest search could not detect, and why
    evidence: list[Evidence] = []  # of all faults but those that `pattern` names
    pattern: OrderPattern | None = None  # present only while the velocity is elevated
    gears: dict[str, GearReference] = {}  # by tooth count and speed ratio
    budget: SearchBudget = msgspec.field(default_factory=SearchBudget)

    @classmethod
    def from_fault(cls, fault: FaultName | None) -> FaultMemory:
        """Create a state in which `fault` is confirmed, until later windows clear it."""
        if fault not in DAMAGE_FAULTS:
            return cls()
        return cls(evidence=[Evidence(fault, weight=2 * CONFIRM_WEIGHT, is_confirmed=True)])

    @property
    def has_evidence(self) -> bool:
        return bool(self.evidence or self.pattern)

    @property
    def is_undecided(self) -> bool:
        """Whether some evidence is still accumulating or decaying."""
        return any(evidence.weight < FAULT_THRESHOLDS.max_weight for evidence in self.evidence)
