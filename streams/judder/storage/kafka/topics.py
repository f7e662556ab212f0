"""Creating, describing and checking Judder's five topics."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from judder.errors import InputError
from judder.records.times import DAY, MILLISECOND
from judder.retry import poll_until
from judder.settings import TOPIC_NAMES, Settings
from judder.storage.kafka.clients import (
    OPERATION_TIMEOUT_SECONDS,
    RETRY_INTERVAL_SECONDS,
    call_admin,
)
from judder.storage.kafka.connection import build_missing_topic_error

type TopicConfig = dict[str, str]

DEFAULT_PARTITIONS = 32
DEFAULT_RETENTION = 7 * DAY
DEFAULT_RETENTION_BYTES = 100 * 10**9
_MIB = 1 << 20
# A `retention.bytes` that is one byte above a whole MB is the limit of all partitions together.
# Any other value was set by an operator or by Judder 0.2.0, and limits only each partition.
_MEGABYTE = 10**6
_SHARED_LIMIT_REMAINDER = 1
# Each request goes to any broker, and the brokers receive a new topic's metadata one by one.
_METADATA_ATTEMPTS = 10
_REPARTITION_FIX = "See 'More partitions' in docs/operations.md."

# Without these settings, results would be wrong or state would be lost. `set_up_topics` restores
# them, and a worker checks them.
_REQUIRED_CONFIGS = {
    "chunks": {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"},
    "models": {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"},
    "state": {"cleanup.policy": "compact"},
    "alarms": {"cleanup.policy": "delete"},
    "rejected": {"cleanup.policy": "delete"},
}
# These are set only when a topic is created, so an operator can change them.
_INITIAL_CONFIGS: dict[str, dict[str, int]] = {
    "chunks": {"segment.ms": DAY // MILLISECOND},
    "models": {},
    # Every snapshot has a new key and leaves a tombstone, and a starting worker reads them all.
    "state": {
        "segment.bytes": 16 * _MIB,
        "segment.ms": 600_000,
        "min.compaction.lag.ms": 60_000,
        "delete.retention.ms": 600_000,
    },
    "alarms": {"retention.ms": -1},
    "rejected": {
        "retention.ms": 30 * DAY // MILLISECOND,
        "retention.bytes": 10**9,
        "segment.bytes": 128 * _MIB,
    },
}
# The chunk and state topics share the site's partition count, because a snapshot lies in the
# partition with the same number as its machine's chunks.
_FIXED_PARTITION_COUNTS = {"models": 2, "alarms": 1, "rejected": 1}


class TopicInfo(NamedTuple):
    """The layout and configuration of one topic."""

    name: str
    id: str  # changes when the topic is deleted and created again
    partition_count: int
    replica_count: int
    config: TopicConfig

    @property
    def retention(self) -> int:
        """The retention time in ns, which is negative if there is no limit."""
        return int(self.config["retention.ms"]) * MILLISECOND

    @property
    def partition_retention_bytes(self) -> int:
        """The size limit of each partition, which is negative if there is no limit."""
        return int(self.config["retention.bytes"])

    @property
    def has_shared_limit(self) -> bool:
        """Whether ``partition_retention_bytes`` also limits all partitions together."""
        limit = self.partition_retention_bytes
        return limit > 0 and limit % _MEGABYTE == _SHARED_LIMIT_REMAINDER

    @property
    def retention_bytes(self) -> int:
        """The size limit of all partitions together, which is negative if there is no limit."""
        if self.has_shared_limit:
            return self.partition_retention_bytes - _SHARED_LIMIT_REMAINDER
        return self.partition_retention_bytes * self.partition_count


def set_up_topics(
    settings: Settings,
    partition_count: int | None = None,
    retention: int | None = None,
    retention_bytes: int | None = None,
) -> dict[str, TopicInfo]:
    """Create the missing topics, restore required settings, and return all by their short names.

    ``retention`` (ns) and ``retention_bytes`` (for all partitions together) apply to the chunk
    topic, also if it exists. A negative value means no limit.
    """

    def set_up(admin: KafkaAdminClient) -> dict[str, TopicInfo]:
        existing = _describe_existing_topics(admin, settings)
        site_partition_count = _resolve_partition_count(existing, partition_count)
        max_age, max_bytes = retention, retention_bytes
        if "chunks" not in existing:
            max_age, max_bytes = max_age or DEFAULT_RETENTION, max_bytes or DEFAULT_RETENTION_BYTES
        elif not existing["chunks"].has_shared_limit:
            max_bytes = max_bytes or max(existing["chunks"].retention_bytes, 0)
        configs = {name: dict(config) for name, config in _REQUIRED_CONFIGS.items()}
        configs["chunks"] |= _build_retention_config(max_age, max_bytes, site_partition_count)
        for name in TOPIC_NAMES:
            if name in existing:
                apply_config = partial(_alter_topic, admin, existing[name])
            else:
                count = _FIXED_PARTITION_COUNTS.get(name, site_partition_count)
                apply_config = partial(_create_topic, admin, settings.get_topic_name(name), count)
                initial_config = {key: str(value) for key, value in _INITIAL_CONFIGS[name].items()}
                configs[name] = initial_config | configs[name]
            configs[name] = _apply_within_policy(apply_config, configs[name])
        full_names = [settings.get_topic_name(name) for name in TOPIC_NAMES]
        admin.wait_for_topics(full_names, 2 * OPERATION_TIMEOUT_SECONDS * 1000)
        topics = _describe_all_topics(admin, settings)
        # A broker can still report the old configuration just after a change.
        return {
            name: topics[name]._replace(config=topics[name].config | configs[name])
            for name in TOPIC_NAMES
        }

    topics = call_admin(settings, set_up)
    _check_partition_counts(topics)
    return topics


def describe_topics(settings: Settings) -> dict[str, TopicInfo]:
    """Return those of Judder's topics that exist, by their short names."""
    return call_admin(settings, partial(_describe_existing_topics, settings=settings))


def describe_chunk_topic(settings: Settings) -> TopicInfo:
    """Describe the chunk topic, without needing any permission on the others."""
    topics = call_admin(
        settings, partial(_describe_existing_topics, settings=settings, names=["chunks"])
    )
    if not topics:
        raise build_missing_topic_error(settings, settings.get_topic_name("chunks"))
    return topics["chunks"]


def check_topics(settings: Settings) -> TopicInfo:
    """Check that all topics exist with the settings that a worker needs; return the chunk topic."""
    topics = call_admin(settings, partial(_describe_all_topics, settings=settings))
    for name in TOPIC_NAMES:
        for key, value in _REQUIRED_CONFIGS[name].items():
            if (actual := topics[name].config.get(key)) != value:
                raise InputError(
                    f"{topics[name].name} needs {key}={value}, but has {key}={actual}",
                    "Run `judder setup` again.",
                )
    _check_partition_counts(topics)
    return topics["chunks"]


def get_chunk_topic_id(settings: Settings) -> str:
    """Return the chunk topic's id, without needing the DescribeConfigs permission."""
    name = settings.get_topic_name("chunks")
    return _get_topic_id(call_admin(settings, lambda admin: admin.describe_topics([name]))[0])


def build_partition_count_error(topic: str, expected_count: int) -> InputError:
    """Build the error for a chunk topic to which partitions were added."""
    return InputError(
        f"{topic} no longer has the {expected_count} partitions that it was set up with, so "
        "machines would be separated from their baselines",
        _REPARTITION_FIX,
    )


def _resolve_partition_count(existing: Mapping[str, TopicInfo], requested_count: int | None) -> int:
    topic = existing.get("state") or existing.get("chunks")
    if topic is None:
        return requested_count or DEFAULT_PARTITIONS
    if requested_count not in (None, topic.partition_count):
        raise InputError(
            f"{topic.name} has {topic.partition_count} partitions, which cannot be changed to "
            f"{requested_count} because each holds the state of its machines",
            _REPARTITION_FIX,
        )
    return topic.partition_count


def _check_partition_counts(topics: Mapping[str, TopicInfo]) -> None:
    if topics["chunks"].partition_count != topics["state"].partition_count:
        raise build_partition_count_error(topics["chunks"].name, topics["state"].partition_count)


def _build_retention_config(
    max_age: int | None, max_bytes: int | None, partition_count: int
) -> TopicConfig:
    config = {"retention.ms": str(max(max_age // MILLISECOND, -1))} if max_age else {}
    if max_bytes:
        # One machine can fill the whole limit, so Kafka must allow that in each partition, and
        # `trim_chunk_topic` limits the sum. Kafka frees only complete segments.
        partition_bytes, segment_bytes = -1, 1024 * _MIB
        if max_bytes > 0:
            partition_bytes = max(max_bytes // _MEGABYTE, 1) * _MEGABYTE + _SHARED_LIMIT_REMAINDER
            segment_bytes = min(max(max_bytes // partition_count // 8, 2 * _MIB), segment_bytes)
        config |= {"retention.bytes": str(partition_bytes), "segment.bytes": str(segment_bytes)}
    return config


def _apply_within_policy(
    apply_config: Callable[[TopicConfig], None], config: TopicConfig
) -> TopicConfig:
    """Apply ``config``, without its segment settings if the cluster's policy forbids them.

    A managed service may forbid small segments, which only make Kafka delete and compact sooner.
    Returns the settings that were applied.
    """
    try:
        apply_config(config)
    except errors.PolicyViolationError:
        config = {key: value for key, value in config.items() if not key.startswith("segment.")}
        apply_config(config)
    return config


def _create_topic(
    admin: KafkaAdminClient, name: str, partition_count: int, config: TopicConfig
) -> None:
    replica_count = min(3, len(admin.describe_cluster()["brokers"]))
    layout = {
        "num_partitions": partition_count,
        "replication_factor": replica_count,
        "configs": config | {"min.insync.replicas": str(max(1, replica_count - 1))},
    }
    with suppress(errors.TopicAlreadyExistsError):  # another setup is running concurrently
        admin.create_topics({name: layout})


def _alter_topic(admin: KafkaAdminClient, topic: TopicInfo, config: TopicConfig) -> None:
    changes = {key: value for key, value in config.items() if topic.config.get(key) != value}
    if changes:
        resource = ConfigResource("TOPIC", topic.name, changes)
        result = admin.alter_configs([resource])["topic"][topic.name]
        if result != "OK":
            error_class = errors.PolicyViolationError if "Policy" in result else errors.KafkaError
            raise error_class(f"{topic.name}: {result}")


def _describe_all_topics(admin: KafkaAdminClient, settings: Settings) -> dict[str, TopicInfo]:
    """Describe all five topics, and raise ``JudderError`` if one is missing."""
    topics = poll_until(
        partial(_describe_existing_topics, admin, settings),
        lambda topics: len(topics) == len(TOPIC_NAMES),
        _METADATA_ATTEMPTS,
        RETRY_INTERVAL_SECONDS,
    )
    for name in TOPIC_NAMES:
        if name not in topics:
            raise build_missing_topic_error(settings, settings.get_topic_name(name))
    return topics


def _describe_existing_topics(
    admin: KafkaAdminClient, settings: Settings, names: Sequence[str] = TOPIC_NAMES
) -> dict[str, TopicInfo]:
    short_names = {settings.get_topic_name(name): name for name in names}
    descriptions = admin.describe_topics(list(short_names))
    for topic in descriptions:
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise errors.TopicAuthorizationFailedError(topic["name"])
    descriptions = [topic for topic in descriptions if topic["partitions"]]
    configs = _describe_configs(admin, [topic["name"] for topic in descriptions])
    return {
        short_names[topic["name"]]: TopicInfo(
            topic["name"],
            _get_topic_id(topic),
            len(topic["partitions"]),
            len(topic["partitions"][0]["replica_nodes"]),
            configs[topic["name"]],
        )
        for topic in descriptions
    }


def _describe_configs(admin: KafkaAdminClient, names: list[str]) -> dict[str, TopicConfig]:
    if not names:
        return {}
    resources = [ConfigResource("TOPIC", name) for name in names]
    # kafka-python reports any error of a topic as an empty configuration.
    configs = poll_until(
        lambda: admin.describe_configs(resources, config_filter="all")["topic"],
        lambda configs: all(configs.values()),
        _METADATA_ATTEMPTS,
        RETRY_INTERVAL_SECONDS,
    )
    if denied := ", ".join(name for name, config in configs.items() if not config):
        raise errors.TopicAuthorizationFailedError(f"no DescribeConfigs permission on {denied}")
    return {
        name: {key: item["value"] for key, item in config.items()}
        for name, config in configs.items()
    }


def _get_topic_id(description: Mapping[str, Any]) -> str:
    return str(description.get("topic_id"))[:8]
