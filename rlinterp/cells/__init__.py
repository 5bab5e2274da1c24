"""Place, grid and heading tuning, and look-ahead sweeps, for any agent with a position."""
