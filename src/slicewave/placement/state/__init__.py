"""The running slices and residual capacities, the candidate hosts of a request, and rejection reasons."""
