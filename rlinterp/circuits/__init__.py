"""Where behaviour lives: the fewest state units, the fewest weights, and edits to those."""
