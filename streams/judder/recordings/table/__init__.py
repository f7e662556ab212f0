"""The table reader for recordings, trend tables and asset lists.

`sheets` turns a text file or a workbook into UTF-8, `sniffer` finds its delimiter and layout,
`header` parses the lines above the data, and `rows` and `text_table` parse the data with Arrow.
"""
