"""Readers of flow tables and traffic matrices, and the writer of flow tables."""
