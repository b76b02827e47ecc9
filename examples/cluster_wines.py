"""Clustering with a dendrogram: can chemistry alone tell three cultivars of wine apart?

The data is Forina and colleagues', from the UCI repository, and ships with scikit-learn.
"""

import tempfile

import matplotlib.pyplot as plt
from scipy.cluster.hierarchy import dendrogram
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from skmlx.cluster import AgglomerativeClustering, KMeans
from skmlx.decomposition import PCA
from skmlx.preprocessing import StandardScaler

X, cultivar = load_wine(return_X_y=True)
X = StandardScaler().fit_transform(X)
CUT = 20
ward = AgglomerativeClustering(n_clusters=None, distance_threshold=CUT).fit(X)
kmeans = KMeans(ward.n_clusters_, n_init=10, random_state=0).fit(X)
for name, model in [("Ward", ward), ("k-means", kmeans)]:
    print(f"{name}: adjusted Rand index {adjusted_rand_score(cultivar, model.labels_):.2f} against the cultivars")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
tree = dendrogram(ward.linkage_matrix_, color_threshold=CUT, above_threshold_color="grey", no_labels=True, ax=left)
left.axhline(CUT, color="black", linestyle=":")
left.set(title=f"Ward's tree, cut into {ward.n_clusters_} clusters", xlabel="Wines", ylabel="Distance")
plane = PCA(2).fit_transform(X)
right.scatter(*plane[tree["leaves"]].T, c=tree["leaves_color_list"], s=18)
right.set(title="The same clusters", xlabel="First principal component", ylabel="Second principal component")
figure.savefig(path := f"{tempfile.mkdtemp()}/cluster_wines.png")
print("Plot:", path)
