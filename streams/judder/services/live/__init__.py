"""The current state of a site, which the console polls from Kafka and InfluxDB and caches."""
