"""The decision service: named bandits on a ledger, and their HTTP interface."""
