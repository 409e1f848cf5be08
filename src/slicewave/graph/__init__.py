"""Graph algorithms and data structures for kernels. Nothing here depends on the optical or compute model."""
