"""Solvers for linear models. Coefficients are (n_features + 1, n_outputs), with the intercepts in the last row."""
