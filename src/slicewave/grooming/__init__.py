"""IP over WDM: flows are routed over lightpaths, and lightpaths over fibres and wavelengths."""
