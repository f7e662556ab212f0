"""Changing the plant's settings one machine at a time, for the console and the HTTP API.

- ``editor``: reads and writes machines' tables. Each write is a version of the plant file.
- ``validation``: checks a table, and names the setting that is invalid.
- ``changes``: the differences between tables and between versions, and the merge of two edits.
- ``asset_import``: what an asset list would change.
- ``trials``: the alarms that a limit or a band would have raised.
"""
