"""A read-only OPC UA server of each machine's condition and levels.

`readings` says which variables exist and what they hold, `address_space` mirrors them as nodes,
`security` selects the endpoint's protection, and `server` runs the loop.
"""
