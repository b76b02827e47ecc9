"""What is surveyed. The usual size of each is one at which scikit-learn takes about a twentieth of a second."""

from typing import Any, NamedTuple

import numpy as np

TWO, FIVE = "2 classes", "5 classes"


class Subject(NamedTuple):
    module: str
    data: str  # a kind that `data.make` knows
    rows: int
    variants: dict[str, dict[str, Any]] = {}  # parameters; the keys "data" and "weighted" change the input instead
    base: dict[str, Any] = {}  # parameters of every variant
    peer: str | None = "sklearn"


def _pair(stem, module, rows, both, classifier=None, regressor=None, **options):
    classifier = {"5-class": dict(data=FIVE)} | both | (classifier or {})
    return {
        f"{stem}Classifier": Subject(module, TWO, rows, classifier, **options),
        f"{stem}Regressor": Subject(module, "target", rows, both | (regressor or {}), **options),
    }


WEIGHTED = {"weighted": dict(weighted=True)}
_TREE = WEIGHTED | {
    "depth-4": dict(max_depth=4),
    "best-first": dict(max_leaf_nodes=40),
    "pruned": dict(ccp_alpha=1e-3),
}
_SPLITS = {"entropy": dict(criterion="entropy")}, {"absolute": dict(criterion="absolute_error", max_depth=6)}
_FOREST = WEIGHTED | {"oob": dict(bootstrap=True, oob_score=True), "depth-4": dict(max_depth=4)}
_SPARSE_FIT = WEIGHTED | {"positive": dict(positive=True), "random": dict(selection="random")}
_RIDGE = WEIGHTED | {solver: dict(solver=solver) for solver in ("svd", "lsqr")}
_SGD = {"elasticnet": dict(penalty="elasticnet"), "early": dict(early_stopping=True), "average": dict(average=True)}
_NEIGHBOURS = {
    "manhattan": dict(metric="manhattan"),
    "cosine": dict(metric="cosine"),
    "k-100": dict(n_neighbors=100),
    "ball-tree": dict(algorithm="ball_tree"),
}
_KERNELS = {kernel: dict(kernel=kernel) for kernel in ("linear", "poly")}
_COVARIANCES = {kind: dict(covariance_type=kind) for kind in ("diag", "tied")}
_WORDS = {
    "bigrams": dict(ngram_range=(1, 2)),
    "char-wb": dict(analyzer="char_wb", ngram_range=(3, 3)),
    "pruned": dict(stop_words="english", min_df=2, max_features=500),
    "own-tokenizer": dict(tokenizer=str.split, token_pattern=None, strip_accents="unicode"),
}
_AVERAGES = WEIGHTED | {"binary": dict(data="2 pairs", average="binary"), "300-class": dict(data="300 pairs")}
_SEARCHED = {model: dict(model=model) for model in ("KNeighborsRegressor", "DecisionTreeRegressor")}

SUBJECTS = {
    **_pair("DecisionTree", "tree", 2000, _TREE, *_SPLITS),
    **_pair("ExtraTree", "tree", 8000, _TREE),
    **_pair("RandomForest", "ensemble", 1000, _FOREST, base=dict(n_estimators=10)),
    **_pair("ExtraTrees", "ensemble", 1500, _FOREST, base=dict(n_estimators=10)),
    **_pair(
        "GradientBoosting",
        "ensemble",
        1000,
        {"subsample": dict(subsample=0.5, max_features="sqrt")},
        regressor={"huber": dict(loss="huber")},
        base=dict(n_estimators=10),
    ),
    **_pair(
        "HistGradientBoosting",
        "ensemble",
        4000,
        WEIGHTED | {"sampled": dict(max_features=0.3), "early": dict(early_stopping=True)},
        regressor={"quantile": dict(loss="quantile", quantile=0.8)},
        base=dict(max_iter=15),
    ),
    **_pair(
        "XGB",
        "ensemble",
        4000,
        {"sampled": dict(subsample=0.7, colsample_bynode=0.5), "depth-10": dict(max_depth=10)},
        regressor={"absolute": dict(objective="reg:absoluteerror")},
        base=dict(n_estimators=15),
        peer="xgboost",
    ),
    "LinearRegression": Subject("linear_model", "target", 30_000, WEIGHTED | {"positive": dict(positive=True)}),
    "Ridge": Subject("linear_model", "target", 30_000, _RIDGE),
    "RidgeClassifier": Subject("linear_model", TWO, 30_000, _RIDGE | {"5-class": dict(data=FIVE)}),
    "RidgeCV": Subject("linear_model", "target", 10_000, {"30-alphas": dict(alphas=np.logspace(-3, 3, 30))}),
    "Lasso": Subject("linear_model", "target", 20_000, _SPARSE_FIT, dict(alpha=0.01)),
    "ElasticNet": Subject("linear_model", "target", 20_000, _SPARSE_FIT, dict(alpha=0.01)),
    "LassoCV": Subject("linear_model", "target", 2000, _SPARSE_FIT, dict(alphas=20, cv=3)),
    "ElasticNetCV": Subject(
        "linear_model", "target", 2000, {"ratios": dict(l1_ratio=[0.1, 0.9])}, dict(alphas=20, cv=3)
    ),
    "LogisticRegression": Subject(
        "linear_model",
        TWO,
        10_000,
        {
            "5-class": dict(data=FIVE),
            "balanced": dict(class_weight="balanced"),
            "newton": dict(solver="newton-cholesky"),
            "l1": dict(l1_ratio=1, solver="liblinear", C=0.1),
            "saga": dict(l1_ratio=0.5, solver="saga", tol=1e-2),
        },
    ),
    **_pair("SGD", "linear_model", 8000, _SGD, {"log": dict(loss="log_loss")}, {"huber": dict(loss="huber")}),
    "Perceptron": Subject("linear_model", TWO, 15_000, {"5-class": dict(data=FIVE), "l1": dict(penalty="l1")}),
    "LinearSVC": Subject(
        "svm",
        TWO,
        5000,
        {"5-class": dict(data=FIVE), "hinge": dict(loss="hinge", C=0.1), "l1": dict(penalty="l1", C=0.01)},
    ),
    "SVC": Subject("svm", TWO, 500, _KERNELS | {"5-class": dict(data=FIVE), "probability": dict(probability=True)}),
    "SVR": Subject("svm", "target", 400, _KERNELS | {"C-30": dict(C=30)}),
    "KernelRidge": Subject("kernel_ridge", "target", 400, {kernel: dict(kernel=kernel) for kernel in ("rbf", "poly")}),
    **_pair("KNeighbors", "neighbors", 1200, _NEIGHBOURS | {"distance": dict(weights="distance")}),
    "NearestNeighbors": Subject("neighbors", "rows", 1200, _NEIGHBOURS | {"p-3": dict(p=3)}),
    "KernelDensity": Subject("neighbors", "rows", 300, {"tophat": dict(kernel="tophat"), "rtol": dict(rtol=1e-3)}),
    "kneighbors_graph": Subject("neighbors", "rows", 1500, {"distance": dict(mode="distance")}, dict(n_neighbors=8)),
    "radius_neighbors_graph": Subject("neighbors", "rows", 800, {"distance": dict(mode="distance")}, dict(radius=2.5)),
    "KMeans": Subject(
        "cluster",
        "rows",
        8000,
        WEIGHTED
        | {"k-60": dict(n_clusters=60), "elkan": dict(algorithm="elkan"), "random": dict(init="random", n_init=3)},
    ),
    "AgglomerativeClustering": Subject(
        "cluster",
        "rows",
        500,
        {"single": dict(linkage="single"), "cosine": dict(linkage="average", metric="cosine")},
    ),
    "GaussianMixture": Subject("mixture", "rows", 2000, _COVARIANCES, dict(n_components=4, max_iter=10, tol=0)),
    "BayesianGaussianMixture": Subject("mixture", "rows", 2000, _COVARIANCES, dict(n_components=4, max_iter=10, tol=0)),
    "PCA": Subject(
        "decomposition",
        "rows",
        20_000,
        {solver: dict(svd_solver=solver) for solver in ("full", "randomized", "arpack")}
        | {"all-whitened": dict(n_components=None, whiten=True)},
        dict(n_components=3),
    ),
    "TruncatedSVD": Subject("decomposition", "rows", 10_000, {"arpack": dict(algorithm="arpack")}),
    "ProbabilisticPCA": Subject("decomposition", "rows", 3000, base=dict(max_iter=10, tol=0), peer=None),
    "HistogramDensity": Subject("density", "rows", 10_000, peer=None),
    "KNeighborsDensity": Subject("density", "rows", 1000, peer=None),
    "GaussianNB": Subject("naive_bayes", FIVE, 15_000, WEIGHTED),
    "MultinomialNB": Subject("naive_bayes", "counts", 20_000, WEIGHTED),
    "BernoulliNB": Subject("naive_bayes", "counts", 20_000, {"threshold": dict(binarize=1.5)}),
    **_pair(
        "MLP",
        "neural_network",
        2000,
        {
            "sgd-tanh": dict(solver="sgd", activation="tanh", hidden_layer_sizes=(32, 32)),
            "lbfgs": dict(solver="lbfgs"),
            "early": dict(early_stopping=True),
        },
        base=dict(max_iter=5),
    ),
    "StandardScaler": Subject("preprocessing", "rows", 30_000, WEIGHTED | {"uncentred": dict(with_mean=False)}),
    "MinMaxScaler": Subject("preprocessing", "rows", 30_000, {"clip": dict(clip=True)}),
    "PolynomialFeatures": Subject(
        "preprocessing", "rows", 2000, {"cubic": dict(degree=3, interaction_only=True), "order-F": dict(order="F")}
    ),
    "CountVectorizer": Subject("feature_extraction.text", "texts", 1000, _WORDS),
    "TfidfVectorizer": Subject("feature_extraction.text", "texts", 1000, _WORDS),
    "TfidfTransformer": Subject("feature_extraction.text", "counts", 10_000, {"sublinear": dict(sublinear_tf=True)}),
    "Word2Vec": Subject("feature_extraction.text", "texts", 1000, base=dict(epochs=2), peer="gensim"),
    "accuracy_score": Subject("metrics", "5 pairs", 30_000, WEIGHTED),
    "confusion_matrix": Subject("metrics", "5 pairs", 30_000, WEIGHTED | {"300-class": dict(data="300 pairs")}),
    "cohen_kappa_score": Subject("metrics", "5 pairs", 30_000, {"quadratic": dict(weights="quadratic")}),
    **{
        f"{name}_score": Subject("metrics", "5 pairs", 20_000, _AVERAGES, dict(average="macro"))
        for name in ("precision", "recall", "f1")
    },
    "fbeta_score": Subject("metrics", "5 pairs", 20_000, _AVERAGES, dict(average="macro", beta=2)),
    "mutual_information": Subject("metrics", "5 pairs", 30_000, {"300-class": dict(data="300 pairs")}),
    "conditional_entropy": Subject("metrics", "5 pairs", 30_000, peer=None),
    **{
        name: Subject("metrics", "number pairs", 30_000, peer="scipy")
        for name in ("entropy", "kl_divergence", "cross_entropy", "pearson", "spearman", "kendall")
    },
    "bootstrap_ci": Subject("stats", "5 pairs", 2000, base=dict(n_resamples=200), peer="scipy"),
    "permutation_test": Subject("stats", "5 pairs", 1000, base=dict(n_resamples=200), peer="scipy"),
    "paired_bootstrap_test": Subject("stats", "5 pairs", 2000, base=dict(n_resamples=200), peer="scipy"),
    "compare_models": Subject("stats", "5 pairs", 500, base=dict(n_resamples=200), peer="scipy"),
    "GridSearchCV": Subject("model_selection", "target", 1000, _SEARCHED),
    "RandomizedSearchCV": Subject("model_selection", "target", 1000, _SEARCHED, dict(n_iter=3, random_state=0)),
    "bias_variance_decomposition": Subject("model_selection", "target", 600, base=dict(n_rounds=10)),
    "DistilledClassifier": Subject("ensemble", FIVE, 600),
    "WindowTagger": Subject("feature_extraction.text", "tagged", 300, peer="gensim"),
}
