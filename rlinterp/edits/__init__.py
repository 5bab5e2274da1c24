"""Edits: changes to a site, with where and when they apply."""
