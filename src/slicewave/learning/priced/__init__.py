"""`priced-search`: `search` with learned prices for the opportunity cost of a placement."""
