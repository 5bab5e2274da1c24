"""Sparse autoencoders of any site, and how their features line up with concepts."""
