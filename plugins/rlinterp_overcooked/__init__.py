"""Overcooked as ZSC-Eval has it, and a GRU cook trained with a population of partners."""
