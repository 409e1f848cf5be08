"""The parts of offline placement that need only the compute layer: repacking, and the bound on revenue."""
