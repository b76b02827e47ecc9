"""Density estimates.

profiles  the smoothing kernels, their volumes, and their sums over a run of distances
sums      log densities, over the k-d tree or over any function of distance
bins      the cells of a histogram
"""
