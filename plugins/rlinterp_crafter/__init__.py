"""Crafter, and Dreamers with and without symbolic codes."""
