"""Probes: what can be read from a site, beside what the controls read."""
