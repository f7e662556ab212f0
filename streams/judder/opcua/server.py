"""The loop of `judder bridge opcua`, which copies the site's state to the address space."""

import asyncio
import gc
import logging
import threading

from judder.errors import InputError
from judder.opcua.address_space import AddressSpace
from judder.opcua.readings import UNIT_BY_LEVEL, iter_objects
from judder.opcua.security import create_server, parse_endpoint
from judder.services.live.cache import SiteStateCache
from judder.services.live.poller import BackgroundPoller
from judder.services.live.sensor_levels import SensorLevelReader, SensorSnapshot
from judder.settings import Settings
from judder.storage.influx.trends import SensorKey

_UPDATE_INTERVAL_SECONDS = 4.0
_LEVEL_INTERVAL_SECONDS = 15.0
# The scan for blind spots only says which machines of a shared database belong to this site.
_COVERAGE_INTERVAL_SECONDS = 60.0
log = logging.getLogger("judder")


def run_opcua_server(settings: Settings, stop_event: threading.Event) -> None:
    """Serve until `stop_event` is set. An outage of Kafka or InfluxDB gives bad statuses."""
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs each refused request
    asyncio.run(_serve(settings, stop_event))


async def _serve(settings: Settings, stop_event: threading.Event) -> None:
    endpoint, cache = parse_endpoint(settings), SiteStateCache(settings, _COVERAGE_INTERVAL_SECONDS)
    server = await create_server(settings, endpoint)
    address_space = await AddressSpace.create(server)
    level_reader = SensorLevelReader(cache.db, [*UNIT_BY_LEVEL, "unit"])
    sensors = BackgroundPoller[dict[SensorKey, SensorSnapshot]](
        "InfluxDB", level_reader.read, {}, _LEVEL_INTERVAL_SECONDS, is_incremental=True
    )

    async def update_nodes() -> None:
        state, paths = cache.get_cached_state(), set()
        for path, readings in iter_objects(state, sensors.result):
            await address_space.update_object(path, readings)
            paths.add(path)
            if len(paths) % 100 == 0:
                await asyncio.sleep(0)  # lets the clients' requests run
        await address_space.mark_missing_objects(paths)

    cache.start()
    sensors.start()
    try:
        # A client that reconnects must find its nodes, or its subscriptions would fail.
        await asyncio.to_thread(cache.get_state, refresh_coverage=True)
        await asyncio.to_thread(sensors.wait_for_refresh, sensors.request_refresh())
        await update_nodes()
        gc.freeze()  # the nodes are long-lived, and too many to scan in each collection
        try:
            await server.start()
        except OSError as error:
            raise InputError(
                f"the OPC UA server cannot listen on {settings.opcua_listen}: {error.strerror}",
                "Set JUDDER_OPCUA_LISTEN to an unused HOST:PORT.",
            ) from None
        log.info("The OPC UA server is at %s", endpoint.url)
        try:
            while not await asyncio.to_thread(stop_event.wait, _UPDATE_INTERVAL_SECONDS):
                await update_nodes()
        finally:
            await server.stop()
    finally:
        sensors.stop()
        cache.stop()
