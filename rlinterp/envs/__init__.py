"""Making environments, and stepping every kind of them through one interface."""
