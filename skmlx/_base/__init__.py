"""What every estimator shares: input checks, progress and pickled state."""
