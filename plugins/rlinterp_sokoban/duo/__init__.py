"""Sokoban for two players, on levels that neither can solve alone."""
