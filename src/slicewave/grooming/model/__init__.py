"""The optical model as arrays for kernels: the network, its lightpaths and loads, and feasibility checks."""
