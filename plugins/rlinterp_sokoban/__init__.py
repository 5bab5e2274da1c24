"""Sokoban, its DRC agents and their planning concepts, as an rlinterp plugin."""
