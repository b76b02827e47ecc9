"""Kernel machines.

functions      kernels, evaluated a tile at a time
gram           matrices and weighted sums of kernel values, on threads
smo            sequential minimal optimisation of a few hundred variables
newton         steps that rescue it on ill-conditioned matrices
decomposition  the whole dual problem: working sets, shrinking and the cache
probability    Platt's sigmoid and pairwise coupling
ridge          the linear systems of kernel ridge regression
"""
