"""The grooming agents of Zhang et al. (2023), ADMIRE, DGAT-DRL and ADMIRE+, and a fixed-weight baseline."""
