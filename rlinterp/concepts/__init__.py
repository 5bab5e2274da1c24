"""Concepts: functions that label the rows of an episode."""
