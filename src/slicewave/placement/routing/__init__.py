"""Link mapping: finding paths for the virtual links of a request whose functions have hosts."""
