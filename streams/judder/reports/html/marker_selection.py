"""The choice of the forcing frequencies that each chart of a report marks."""

from collections.abc import Collection, Iterable

from judder.pipeline.kinematics.model import Kinematics
from judder.reports.frequency_markers import FrequencyMarker, list_frequency_markers
from judder.reports.html.charts import ChartMarker

_MAX_DEFECT_MARKERS = 8  # with more, the labels would hide the envelope spectrum


class SensorMarkers:
    """The markers of one sensor at the speed `rpm`, for each of its charts.

    `findings` has the fault and the component of each finding, whose lines are highlighted.
    """

    def __init__(
        self,
        kinematics: Kinematics,
        rpm: float | None,
        findings: Collection[tuple[str, str | None]] = (),
    ) -> None:
        self._kinematics, self._findings = kinematics, findings
        self._shaft_frequency = (rpm or 0) / 60
        self._markers = list_frequency_markers(kinematics, rpm) if rpm else []

    @property
    def low_frequency(self) -> list[ChartMarker]:
        """The shafts, two harmonics of the first, and each tone that is not a bearing's."""
        if not self._markers:
            return []
        harmonics = [ChartMarker(order * self._shaft_frequency, f"{order}×") for order in (2, 3)]
        tones = (marker for marker in self._markers if not marker.is_bearing_defect)
        return self._convert_markers(tones) + harmonics

    @property
    def full_spectrum(self) -> list[ChartMarker]:
        """The tones of gear meshes and vanes."""
        return self._convert_markers(
            marker for marker in self._markers if marker.kind in ("mesh", "vane_pass")
        )

    @property
    def shafts(self) -> list[ChartMarker]:
        """The shafts and the planetary gears, at whose rates impacts repeat. The first is 1×."""
        return self._convert_markers(
            marker for marker in self._markers if marker.kind in ("shaft", "tooth")
        )

    @property
    def defects(self) -> list[ChartMarker]:
        """The bearings' lines. Of many, only the races and the mounting component's are kept."""
        markers = [marker for marker in self._markers if marker.is_bearing_defect]
        mount = self._kinematics.sensor_component
        if len(markers) > _MAX_DEFECT_MARKERS:
            markers = [
                marker
                for marker in markers
                if marker.kind in ("outer_race", "inner_race")
                or mount in marker.components
                or self._is_highlighted(marker)
            ]
        return self._convert_markers(markers)

    def _convert_markers(self, markers: Iterable[FrequencyMarker]) -> list[ChartMarker]:
        return [
            ChartMarker(
                marker.order * self._shaft_frequency, marker.label, self._is_highlighted(marker)
            )
            for marker in markers
        ]

    def _is_highlighted(self, marker: FrequencyMarker) -> bool:
        return any(
            fault in marker.faults and component in (None, *marker.components)
            for fault, component in self._findings
        )
