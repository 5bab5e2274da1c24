"""Two players with private goals, three corridors, and agents that may track each other."""
