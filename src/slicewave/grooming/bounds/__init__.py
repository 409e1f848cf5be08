"""Lower bounds on the objective of any plan for the same flows. Start at `lower`."""
