"""The report on a grooming plan."""
