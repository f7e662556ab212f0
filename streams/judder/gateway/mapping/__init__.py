"""Translation of a vendor's MQTT topics and JSON messages to records, as a map file describes.

`map_file` parses the file, `fields` and `waveform` extract values from a message, and
`message_map` builds records from them.
"""

from judder.gateway.mapping.message_map import MessageMap, Translation, parse_map, read_map

__all__ = ["MessageMap", "Translation", "parse_map", "read_map"]
