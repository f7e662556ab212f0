"""The formats that Judder stores or sends, each defined once with its version and its limits."""
