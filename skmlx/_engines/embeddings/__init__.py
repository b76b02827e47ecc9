"""Word vectors, learnt by skip-gram."""
