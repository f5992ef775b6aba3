"""Puts detval in the place of other evaluators, for code that cannot be edited."""
