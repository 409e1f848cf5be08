"""Analysis of a valid plan: reasons for blocking, single failures, and replays of other traffic."""
