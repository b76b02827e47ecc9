"""Counting pairs of labels, and scoring many resamples of a test set at once."""
