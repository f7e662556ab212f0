"""The InfluxDB client, the line protocol, and queries."""
