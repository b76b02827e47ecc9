"""Models that explain each row by one of several classes: naive Bayes and Gaussian mixtures."""
