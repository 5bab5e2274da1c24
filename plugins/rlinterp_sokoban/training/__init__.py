"""Trains Sokoban DRCs, by imitating the exact solver or by model-free RL."""
