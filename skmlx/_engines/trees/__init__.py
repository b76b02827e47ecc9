"""One store and predictor for every tree model."""
