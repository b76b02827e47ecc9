"""Exact distances, and the searches built on them.

metrics    a metric's name and parameters, turned into a formula and a change of coordinates
blocks     the blocked loop: tiles of float64 distances for any reduction to consume
index      what every search shares, and brute force over blocks
codes      rows as 16-bit integers, whose distances bound the real ones; manhattan_codes is its twin
screened   brute force that screens with codes and settles exactly; stages lets it stop early on wide rows
sparse     brute force through an inverted index
kdtree     the tree and its construction; tree_search walks it
given      searches among distances that users supply: precomputed, or from a function
cuda_index brute force on the GPU, screened by cuda_codes
origin     a point near the rows, to measure from; underflow refuses rows too close for float64
votes      each query's neighbours, counted by class
choice     which search suits the data, and when its index is worth building
"""
