"""Training and running a multilayer perceptron."""
