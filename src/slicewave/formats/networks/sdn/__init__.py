"""The topologies that SDN controllers report: T-API contexts, and RFC 8345 networks with OpenROADM."""
