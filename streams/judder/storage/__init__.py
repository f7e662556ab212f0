"""Every call into a Kafka or InfluxDB client, apart from the gateway's producer."""
