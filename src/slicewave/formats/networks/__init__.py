"""Topology readers. Each format yields one record per node and link, and `builder` makes them a topology."""
