"""How far the normal range of a new baseline is widened, for what it has not seen yet."""

from judder.pipeline.baseline.model import Baseline
from judder.pipeline.policy import Policy


def is_robust(baseline: Baseline, policy: Policy) -> bool:
    """Return whether an unsettled baseline has seen enough records and a whole daily cycle."""
    return baseline.windows >= policy.robust_record_count and baseline.span >= policy.settling_time


def compute_margins(record_count: int, span: int, policy: Policy) -> tuple[float, float]:
    """Return the sampling margin in dB, and the immaturity from 0 to 1, of a sample."""
    target = policy.representative
    sampling_margin = policy.sampling_margin_db * (record_count**-0.5 - target.record_count**-0.5)
    coverage = max(
        min(record_count / target.record_count, span / target.span),
        span / policy.representative_span,
    )
    return max(sampling_margin, 0.0), max(1 - coverage, 0.0)
