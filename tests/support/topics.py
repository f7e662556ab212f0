"""Simulates the expiry of Kafka records."""

from kafka import TopicPartition

from judder.storage.kafka.clients import call_admin


def purge_chunk_topic(site, partitions=4):
    """Delete all records of the site's chunk topic, as its retention eventually would."""
    end_offsets = {
        TopicPartition(site.settings.get_topic_name("chunks"), index): -1
        for index in range(partitions)
    }
    call_admin(site.settings, lambda admin: admin.delete_records(end_offsets))
    assert site.read("chunks") == []
