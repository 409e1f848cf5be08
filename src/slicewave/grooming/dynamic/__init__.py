"""Dynamic traffic: traces of arrivals and departures, and solvers that choose among k shortest paths."""
