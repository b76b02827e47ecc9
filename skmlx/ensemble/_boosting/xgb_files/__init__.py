"""XGBoost's model files, read into and written from our estimators."""
