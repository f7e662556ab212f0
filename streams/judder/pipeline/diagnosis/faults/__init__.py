"""Rule-based fault identification from the shaft speed and the machine's geometry."""
