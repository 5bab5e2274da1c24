"""Mini PacMan, and a DRC that plays it."""
