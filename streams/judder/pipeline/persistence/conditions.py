"""The conditions of a sensor or a track: their numeric state, and the text of the active ones."""

from collections.abc import Container
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from judder.pipeline.limits.grading import OK, URGENT
from judder.pipeline.persistence.smoothing import MAX_WINDOW
from judder.records.literals import FaultName

# The state of one condition, which the compiled step updates. Snapshots store these bytes, so a
# change needs a new snapshot version. Times are in ns.
CONDITION_STATE = np.dtype(
    [
        # Of an absolute rule.
        ("recent_values", "<f8", MAX_WINDOW),  # the newest first
        ("value_count", "<i8"),
        ("value", "<f8"),  # their median
        ("reference", "<f8"),  # the value that `heating` counts from
        ("reference_time", "<i8"),  # of running, since the reference was first set
        ("accepted_value", "<f8"),  # `false-alarm` has moved the watch limit up to this
        # The debounce. On a machine tool, the two durations count cuts.
        ("exceeded_for", "<i8", URGENT),  # for each level from `watch` on
        ("recovered_for", "<i8"),
        ("hold_time", "<i8"),  # that it must have recovered for, where that is longer than usual
        ("updated_at", "<i8"),
        ("watch_cleared_at", "<i8"),  # 0 if an alarm has cleared since
        ("severity", "<f8"),
        ("cut_number", "<i8"),
        ("cut_record_count", "<i4"),
        ("raise_votes", "<i4", URGENT),  # of the records of that cut, for each level
        ("hold_votes", "<i4", URGENT),
        ("recovered_count", "<i4"),  # consecutive records
        ("level", "<i2"),
        # The finding of the newest record.
        ("sustained_level", "<i2"),
        ("rule_index", "<i4"),  # the rule that explains it, or -1
    ]
)


class ActiveCondition(msgspec.Struct, gc=False):
    """A condition above `ok`."""

    level: int
    severity: float = 0.0
    reason: str | None = None
    fault: FaultName | None = None
    component: str | None = None


class ConditionSet(msgspec.Struct):
    """Named conditions. `active` has those above `ok`, in the order in which they were raised."""

    names: tuple[str, ...] = ()
    states: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, CONDITION_STATE))
    active: dict[str, ActiveCondition] = {}

    def get_level(self, name: str) -> int:
        condition = self.active.get(name)
        return condition.level if condition else OK

    def get_state(self, name: str) -> NDArray[Any]:
        """Return a view of the state of `name`, with one element, or with none if it is absent."""
        index = self.names.index(name) if name in self.names else len(self.names)
        return self.states[index : index + 1]

    def set_names(self, names: tuple[str, ...]) -> None:
        """Hold exactly the conditions `names`. Those that it had before keep their state."""
        states = np.zeros(len(names), CONDITION_STATE)
        for index, name in enumerate(names):
            if name in self.names:
                states[index : index + 1] = self.get_state(name)
        self.names, self.states = names, states
        self.active = {name: self.active[name] for name in self.active if name in names}

    def activate(self, name: str, condition: ActiveCondition) -> None:
        """Raise a condition directly. Later records clear it like any other."""
        if name not in self.names:
            self.set_names((*self.names, name))
        self.get_state(name)["level"] = condition.level
        self.active[name] = condition

    def reset(self, retained: Container[str] = ()) -> None:
        """Clear every condition and its history, except those in `retained`."""
        for name in self.names:
            if name not in retained:
                self.clear(name)

    def clear(self, name: str) -> None:
        self.get_state(name)[:] = 0
        self.active.pop(name, None)
