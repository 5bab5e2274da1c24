"""Whether a concept is used: directions, and edits judged in live play."""
