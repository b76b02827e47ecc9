"""Boosting on a CUDA card. The formulas and records are the CPU's; only the parallel loops are new."""
