"""What another policy would have earned, by the evidence of a log."""
