"""A straightforward Faust agent, which is the reference for the worker's speed.

python -m benchmarks.plain_agent CHUNK_COUNT DATA_DIRECTORY

It batches its writes and runs on uvloop, as Faust's manual recommends. It has no state, baseline
learning or alarms. It prints its CPU seconds per chunk, and exits.
"""

import asyncio
import os
import sys
import time

import faust
import msgspec
import numpy as np
import uvloop
from influxdb_client import Point

from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from tests.support.wavelet_ar_reference import compute_reference_features

WARM_UP_COUNT = 1000


async def main(chunk_count: int, data_directory: str) -> None:
    settings = Settings.from_environment()
    influx = InfluxDatabase(settings)
    app = faust.App(
        f"{settings.prefix}-plain",
        broker=[f"kafka://{server}" for server in settings.parse_kafka_servers()],
        value_serializer="raw",
        web_enabled=False,
        topic_disable_leader=True,
        datadir=data_directory,
    )
    mean, inverse_covariance = np.zeros(8), np.eye(8)

    def score_chunk(value: bytes) -> Point:
        chunk = msgspec.msgpack.decode(value)
        deviation = compute_reference_features(np.frombuffer(chunk["samples"], "<f4")) - mean
        distance = float(deviation @ inverse_covariance @ deviation) / 8
        point = Point("plain").tag("machine", chunk["machine"]).tag("sensor", chunk["sensor"])
        return point.field("md", distance).field("cv", np.exp(-distance)).time(chunk["time"])

    @app.agent(app.topic(settings.get_topic_name("chunks")))
    async def score_stream(stream):
        scored_count, start_count, start_time = 0, 0, None
        async for values in stream.take(500, within=1):
            influx.write([score_chunk(value).to_line_protocol().encode() for value in values])
            scored_count += len(values)
            if start_time is None and scored_count >= WARM_UP_COUNT:
                start_count, start_time = scored_count, time.process_time()
            elif start_time is not None and scored_count >= WARM_UP_COUNT + chunk_count:
                print((time.process_time() - start_time) / (scored_count - start_count), flush=True)
                os._exit(0)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
