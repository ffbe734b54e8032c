"""The forecaster: what each item will earn, and the plan that follows."""
