"""From ids to columns and back: all that stands between a request and its learner."""
