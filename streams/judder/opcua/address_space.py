"""The nodes of the namespace `urn:judder`, which mirror the readings."""

from datetime import UTC, datetime, timedelta

from asyncua import ua
from asyncua.common.node import Node
from asyncua.server.server import Server
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.status_codes import StatusCodes

from judder.opcua.readings import ObjectPath, Reading

NAMESPACE_URI = "urn:judder"
_VARIANT_TYPES = {
    str: ua.VariantType.String,
    float: ua.VariantType.Double,
    bool: ua.VariantType.Boolean,
}
_UNECE_NAMESPACE_URI = "http://www.opcfoundation.org/UA/units/un/cefact"
# The symbol and the common code of UNECE Recommendation 20, for each unit.
_UNECE_UNITS = {
    "mm/s": ("mm/s", "C16"),
    "um": ("µm", "4H"),
    "g": ("g", "K40"),
    "°C": ("°C", "CEL"),
    "rpm": ("r/min", "M46"),
    "N": ("N", "NEW"),
    "Nm": ("N·m", "NU"),
    "kW": ("kW", "KWT"),
    "A": ("A", "AMP"),
    "Pa": ("Pa", "PAL"),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class AddressSpace:
    """Adds a node for each new reading, and writes each reading that has changed."""

    def __init__(self, server: Server, namespace_index: int, root: Node) -> None:
        self._server, self._namespace_index, self._root = server, namespace_index, root
        self._objects: dict[ObjectPath, Node] = {}
        self._readings: dict[ObjectPath, dict[str, Reading]] = {}

    @classmethod
    async def create(cls, server: Server) -> AddressSpace:
        """Register the namespace, and add the folder `Machines` to `server`."""
        index = await server.register_namespace(NAMESPACE_URI)
        root = await server.nodes.objects.add_folder_with_id(
            ua.NodeId("/", index), ua.QualifiedName("Machines", index)
        )
        return cls(server, index, root)

    async def update_object(self, path: ObjectPath, readings: dict[str, Reading]) -> None:
        """Publish the `readings` of a machine or a sensor. A machine must precede its sensors."""
        previous = self._readings.get(path, {})
        if readings == previous:
            return
        if path not in self._objects:
            await self._add_object(path)
        server_time = datetime.now(UTC)
        for name, reading in readings.items():
            old = previous.get(name)
            if old is None:
                await self._add_variable(path, name, reading)
            elif old.unit != reading.unit:
                await self._write_unit(path, name, reading.unit)
            # A text's source time is that of its last change, whereas each level is a new sample.
            elif not isinstance(reading.value, float) and (old.value, old.status) == (
                reading.value,
                reading.status,
            ):
                continue
            if reading != old:
                node_id = self._build_node_id(*path, name)
                await self._server.write_attribute_value(
                    node_id, _build_data_value(reading, server_time)
                )
        self._readings[path] = previous | readings

    async def mark_missing_objects(self, current_paths: set[ObjectPath]) -> None:
        """Give a bad status to each object that is gone. Its nodes stay, for their subscribers."""
        for path in self._readings.keys() - current_paths:
            readings = {
                name: reading._replace(status="BadOutOfService")
                for name, reading in self._readings[path].items()
            }
            await self.update_object(path, readings)

    def _build_node_id(self, *names: str) -> ua.NodeId:
        encoded = (name.replace("%", "%25").replace("/", "%2F") for name in names)
        return ua.NodeId("/".join(encoded), self._namespace_index)

    async def _add_object(self, path: ObjectPath) -> None:
        # The final slash keeps a sensor named `condition` apart from its machine's variable.
        parent = self._objects[path[:1]] if len(path) > 1 else self._root
        browse_name = ua.QualifiedName(path[-1], self._namespace_index)
        self._objects[path] = await parent.add_object_with_id(
            self._build_node_id(*path, ""), browse_name
        )

    async def _add_variable(self, path: ObjectPath, name: str, reading: Reading) -> None:
        node = await self._objects[path].add_variable_with_id(
            self._build_node_id(*path, name),
            ua.QualifiedName(name, self._namespace_index),
            _build_variant(reading.value),
        )
        if isinstance(reading.value, float):
            await node.add_property_with_id(
                self._build_node_id(*path, name, "EngineeringUnits"),
                ua.QualifiedName("EngineeringUnits", 0),
                _build_unit_variant(reading.unit),
                ua.NodeId(ObjectIds.EUInformation),
            )

    async def _write_unit(self, path: ObjectPath, name: str, unit: str) -> None:
        node_id = self._build_node_id(*path, name, "EngineeringUnits")
        await self._server.write_attribute_value(node_id, ua.DataValue(_build_unit_variant(unit)))


def _build_variant(value: str | float | bool) -> ua.Variant:
    return ua.Variant(value, _VARIANT_TYPES[type(value)])


def _build_data_value(reading: Reading, server_time: datetime) -> ua.DataValue:
    source_time = server_time
    if reading.source_time is not None and reading.status == "Good":
        source_time = _EPOCH + timedelta(microseconds=reading.source_time // 1000)
    status = ua.StatusCode(getattr(StatusCodes, reading.status))
    return ua.DataValue(_build_variant(reading.value), status, source_time, server_time)


def _build_unit_variant(unit: str) -> ua.Variant:
    """Describe `unit`. OPC UA derives a unit's id from its code, and has -1 for none."""
    symbol, code = _UNECE_UNITS.get(unit, (unit, ""))
    information = ua.EUInformation(
        NamespaceUri=_UNECE_NAMESPACE_URI,
        UnitId=int.from_bytes(code.encode()) or -1,
        DisplayName=ua.LocalizedText(symbol),
        Description=ua.LocalizedText(symbol),
    )
    return ua.Variant(information, ua.VariantType.ExtensionObject)
