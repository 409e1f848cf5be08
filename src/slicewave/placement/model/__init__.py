"""The substrate, requests, placements and prices as the arrays that kernels work on."""
