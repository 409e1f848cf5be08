"""The physical topology that the compute and optical layers share, and the values derived from it."""
