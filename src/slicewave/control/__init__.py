"""Feedback control laws that set a sampler's budget. They do not depend on the network model."""
