"""What an extractor with memory knows about a record besides its indicators."""

from typing import TYPE_CHECKING

import msgspec

from judder.records.literals import FaultName

if TYPE_CHECKING:
    from judder.pipeline.operating_state.states import GateDecision

NO_VOTE = -1


class RecordContext(msgspec.Struct, frozen=True, gc=False):
    """The evidence that later stages read. The defaults describe a record that stands alone."""

    # Operating state.
    decision: GateDecision | None = None  # `None` leaves the decision to the gate
    retains_status: bool = False  # it is a pause in operation, so the sensor keeps its status
    # Limits and persistence.
    is_evaluated: bool = False  # by the extractor, so it can be `ok` without a baseline
    vote_number: int = NO_VOTE  # records with the same number are debounced as one
    # Learning.
    group_start_time: int = 0  # of the records that a `LearningTarget` counts as one group
    learning_objection: str | None = None  # why it must not be learned
    # The row's fields of the same names. `md` and `cv` replace those of the record alone.
    fault: FaultName | None = None
    severity: float | None = None
    note: str | None = None
    cut: str | None = None
    wear: float | None = None
    life: str | None = None
    life_cut: int | None = None
    md: float | None = None
    cv: float | None = None


NO_CONTEXT = RecordContext()
