"""The one rollout loop, and the Episodes that it makes."""
