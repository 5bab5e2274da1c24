"""How results print, plot and save."""
