"""Logs of rounds: reading them, writing them, and what they say of other policies."""
