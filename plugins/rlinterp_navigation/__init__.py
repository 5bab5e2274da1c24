"""An open field and Tolman's mazes, with models of navigation whose answers are known."""
