"""A lower bound from the LP relaxation of a network design problem. Start at `solver`."""
