"""Agents: an unmodified network, how to step it, and its environment."""
