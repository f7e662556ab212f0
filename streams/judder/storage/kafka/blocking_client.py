"""Uses an aiokafka client from synchronous code."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError

from judder.settings import Settings
from judder.storage.kafka.clients import OPERATION_TIMEOUT_SECONDS
from judder.storage.kafka.connection import build_unavailable_error

_STOP_TIMEOUT_SECONDS = 5


class BlockingClient[Client: AIOKafkaConsumer | AIOKafkaProducer]:
    """A client that connects on first use and is replaced after each failure. Not thread-safe.

    Its event loop runs only during a call, so nothing is sent after a call has failed.
    """

    def __init__(self, settings: Settings, create_client: Callable[[], Client]) -> None:
        self._settings = settings
        self._create_client = create_client
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._client: Client | None = None

    def call[Result](self, operation: Callable[[Client], Awaitable[Result]]) -> Result:
        """Run ``operation``. Raises ``KafkaUnavailableError``, with the client's error as cause."""

        async def connect_and_run() -> Result:
            async with asyncio.timeout(OPERATION_TIMEOUT_SECONDS):
                if self._client is None:
                    self._client = self._create_client()
                    await self._client.start()
                return await operation(self._client)

        try:
            return _call_outside_loop(self._runner.get_loop().run_until_complete, connect_and_run())
        except (KafkaError, TimeoutError) as error:
            self.close()
            reason = repr(error) if isinstance(error, KafkaError) else "the request timed out"
            raise build_unavailable_error(self._settings, reason) from error

    def close(self) -> None:
        """Disconnect, and cancel whatever is still pending. The next call connects again."""
        client, self._client = self._client, None
        if client is not None:
            with suppress(KafkaError, TimeoutError, asyncio.CancelledError):
                stopping = asyncio.wait_for(client.stop(), _STOP_TIMEOUT_SECONDS)
                _call_outside_loop(self._runner.get_loop().run_until_complete, stopping)
        _call_outside_loop(self._runner.close)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)


def _call_outside_loop[*Arguments, Result](
    function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call ``function``, on another thread if this one runs an event loop, as a notebook's does."""
    if not _is_loop_running():
        return function(*arguments)
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def _is_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
