"""Agglomerative clustering. Every algorithm returns SciPy's linkage matrix.

space      the rows and their metric
merges     the linkage matrix, and the queue that orders the merges
spanning   single linkage, from a minimum spanning tree
centroids  Ward and centroid linkage, from the clusters' means
triangle   complete and average linkage, from the stored distances
graph      any linkage along the edges of a graph

The last three follow Müllner's generic algorithm. Each cluster queues with a lower bound on its distance to the
clusters before it, and looks for its nearest again only if it reaches the front with a bound that is out of date.
"""
