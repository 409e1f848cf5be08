"""The `slicewave` command."""
