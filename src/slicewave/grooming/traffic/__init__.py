"""Traffic generation, and the preprocessing of traffic before it is groomed."""
