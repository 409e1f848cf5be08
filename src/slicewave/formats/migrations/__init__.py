"""Conversion of stored files from format version 1 to the current format.

Two releases wrote format 1. Release 0.2.0 extended it and still reports itself as 0.1.0, so the files of the
two differ only in their keys. This package is the only code that infers a release from a missing key.

Each module handles one kind of document. Its functions accept every supported version and pass the current
one through, so their callers never test the version.
"""
