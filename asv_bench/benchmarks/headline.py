"""The cases in the manual's table and the README's chart. Run this to print the `--bench` pattern that selects them."""

import functools
import re
from typing import NamedTuple

TRACKS = ("track_quality", "track_memory")


class Headline(NamedTuple):
    label: str
    benchmark: str  # module.Class.method
    case: str
    peers: str  # those that have a chance to be the fastest
    is_tracked: bool = True  # whether the class's quality and memory go with this time

    def libraries(self):
        return ["skmlx", *self.peers.split()]

    def tracks(self):
        return [f"{self.benchmark.rpartition('.')[0]}.{track}" for track in TRACKS if self.is_tracked]


HEADLINES = [
    Headline("Boosting, 500k x 28", "boosting.BoostingFit.time_fit", "500k x 28", "xgboost lightgbm sklearn"),
    Headline("Boosting, Adult as a frame", "boosting.BoostingFit.time_fit", "adult", "xgboost lightgbm sklearn"),
    Headline("Boosting, predict 100k rows", "boosting.BoostingPredict.time_batch", "500k x 28", "xgboost", False),
    Headline("Boosting, predict one row", "boosting.BoostingPredict.time_one_row", "500k x 28", "xgboost", False),
    Headline("Random forest, 100k x 28", "trees.TreeFit.time_fit", "forest/binary", "sklearnex"),
    Headline("Decision tree, Adult", "trees.TreeFit.time_fit", "tree/adult", "sklearn"),
    Headline("Logistic regression, 200k x 100", "linear.LogisticFit.time_fit", "logistic/binary", "sklearn sklearnex"),
    Headline("L1 logistic regression, SMS Spam", "linear.LogisticFit.time_fit", "logistic-l1/sms", "sklearn"),
    Headline("Ridge, 200k x 100", "linear.LeastSquaresFit.time_fit", "ridge/tall", "sklearn sklearnex"),
    Headline("Lasso, 200k x 100", "linear.LassoFit.time_fit", "lasso/tall", "sklearn"),
    Headline("SGD, 200k x 100", "linear.SgdFit.time_fit", "hinge/binary", "sklearn"),
    Headline("SVC, 20k x 28", "kernel_machines.KernelFit.time_fit", "svc", "sklearnex"),
    Headline("Neighbours, 10k queries in 50k x 64", "neighbors.Search.time_batch", "euclidean", "sklearnex faiss"),
    Headline("Neighbours, one query in 500k x 3", "neighbors.Search.time_one_row", "tree", "pykdtree scipy", False),
    Headline("k-means, 500k x 16", "kmeans.KMeansFit.time_fit", "overlapping_8", "sklearn sklearnex"),
    Headline("k-means, 1,000 x 10", "kmeans.KMeansFit.time_fit", "small", "sklearnex faiss"),
    Headline("Ward linkage, 10k x 16", "hierarchy.Agglomerate.time_fit", "ward_10000x16", "linkage linkage_vector"),
    Headline("Ward linkage, 300 x 8", "hierarchy.Agglomerate.time_fit", "ward_300x8", "linkage linkage_vector"),
    Headline("Kernel density, score on 20k x 2", "densities.KernelDensityScores.time_batch", "gaussian_2", "sklearn"),
    Headline("Gaussian mixture, 50k x 32", "mixture.Mixture.time_fit", "overlapping_50k_x_32", "sklearn"),
    Headline("PCA, 200k x 50", "decomposition.Decomposition.time_fit", "200k_x_50", "sklearn sklearnex"),
    Headline("Gaussian naive Bayes, 200k x 32", "naive_bayes.NaiveBayes.time_fit", "gaussian_200k_x_32", "sklearn"),
    Headline("Multilayer perceptron, 20k x 28", "perceptron.Perceptron.time_fit", "20k_x_28", "sklearn"),
    Headline("Standard scaler, 200k x 50", "preprocessing.Standard.time_fit", "200k_x_50", "sklearn"),
    Headline("TF-IDF, 60k paragraphs", "text.Tfidf.time_fit", "gcide", "sklearn"),
    Headline("Word2Vec, an epoch of 4M words", "text.SkipGram.time_fit", "gcide_one_epoch", "gensim"),
    Headline("Macro F1, 1M labels", "verdicts.Metrics.time_macro_f1", "1m_10_classes", "sklearn"),
    Headline("Bootstrap of R², 10k rows", "verdicts.Bootstrap.time_interval", "r2", "scipy"),
]
COLD_START, WARM_START = "start.ColdStart.time_process", "start.WarmStart.time_process"


@functools.cache
def is_headline(class_path, case, library):
    return any(
        each.benchmark.startswith(f"{class_path}.") and each.case == case and library in each.libraries()
        for each in HEADLINES
    )


def pattern():
    """asv matches it against `module.Class.method('case', 'library')`."""
    choices = [
        rf"{benchmark}\('{re.escape(headline.case)}', '({'|'.join(headline.libraries())})'"
        for headline in HEADLINES
        for benchmark in [headline.benchmark, *headline.tracks()]
    ]
    return f"^({'|'.join([*choices, COLD_START, WARM_START])})"


if __name__ == "__main__":
    print(pattern())
