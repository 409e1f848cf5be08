"""The `exact` solver: the minimum-cost placement of one request, with a proof or an optimality gap."""
