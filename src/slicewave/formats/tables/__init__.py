"""Parsing of CSV files and workbooks. `detection.find_tables` is the entry point and returns `Table`s."""
