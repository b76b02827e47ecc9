"""Word vectors: learning them by skip-gram, and the files that hold them."""
