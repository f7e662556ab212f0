"""The command line, with one module per command. A command parses, calls and formats."""
