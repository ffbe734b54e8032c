"""Worlds made of real popularity, and the runner that plays learners in them."""
