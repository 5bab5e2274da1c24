"""``rlinterp study sokoban-planning``: the experiments of Bush et al. (2025)."""
