"""What all packages share: errors, settings, input limits, signals and output directories."""
