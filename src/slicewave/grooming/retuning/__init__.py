"""Defragmentation of a plan: retuning the fewest lightpaths so that a range of slots becomes free."""
