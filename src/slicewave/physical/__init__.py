"""Signal quality from GNPy. Only `designed_network`, `equipment` and `figures` import it."""
