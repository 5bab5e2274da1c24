"""Sites, and the one mechanism that reads and changes them. Knows nothing of environments."""
