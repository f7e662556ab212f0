"""The limit on the number of machines, in case a gateway puts a counter in machine names."""

from collections import defaultdict

from judder.errors import RecordError
from judder.pipeline.catalog import Catalog
from judder.records.limits import MAX_MACHINES, MIN_MACHINES_PER_PARTITION


class MachineQuota:
    """Divides `MAX_MACHINES` evenly among the partitions, because state is kept per partition."""

    def __init__(self, catalog: Catalog, partitions: int) -> None:
        self.active_machines: dict[int, set[str]] = defaultdict(set)  # by partition
        self._catalog = catalog
        self._partition_limit = max(-(-MAX_MACHINES // partitions), MIN_MACHINES_PER_PARTITION)

    def has_capacity(self, partition: int, machine: str, appended: int | None) -> bool:
        """Return whether `machine` may have state. A machine in the plant file always may."""
        machines = self.active_machines[partition]
        return (
            machine in machines
            or len(machines) < self._partition_limit
            or self._catalog.is_listed(machine, appended)
        )

    def check_capacity(self, partition: int, machine: str, appended: int | None) -> None:
        """Raise `RecordError` unless `machine` may have state."""
        if not self.has_capacity(partition, machine, appended):
            raise RecordError(
                f"there are too many machines to add {machine!r}: the limit is "
                f"{MAX_MACHINES:,}, of which this partition may have {self._partition_limit:,}",
                "Check that no gateway puts a counter or a time in `machine`. Retire machines "
                "that no longer exist, or list this one in the plant file.",
            )
