"""Every public estimator, in a few telling variants. The other files here hold each one to every promise.

A case is excused from a promise only by a reason in its mathematics, given under the promise's name:

    shift        adding a constant to the columns changes nothing
    unit         nor does multiplying all of them by one number
    units        nor by a number each
    tiny         even if that leaves them near the least float
    timestamp    a column of timestamps does not hide the others
    target_unit  predictions follow the unit of the targets
    target_shift and their origin
    sparse       a sparse matrix gives what its dense twin does
    repeats      a whole weight is as many copies of the row
    position     a row of weight zero can be deleted; its values never matter
    integers     integers that float64 would merge are refused
    threads      n_jobs counts threads of the pool
    one_model    the thread count changes no bit
"""

import dataclasses

import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skmlx import (
    cluster,
    decomposition,
    density,
    ensemble,
    kernel_ridge,
    linear_model,
    mixture,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from skmlx.feature_extraction import text


@dataclasses.dataclass(repr=False)
class Case:
    prototype: object
    variant: str
    excuses: dict
    large: tuple  # the rows and columns at which it shares its work among threads
    rtol: float  # how nearly two fits agree if their sums are rounded differently

    def __str__(self):
        return type(self.prototype).__name__ + (f"-{self.variant}" if self.variant else "")

    __repr__ = __str__

    def make(self, **parameters):
        """A seeded copy, with those of the parameters that it has, in its members too."""
        model, parameters = clone(self.prototype), {"random_state": 0} | parameters
        ends = {name: name.rpartition("__")[2] for name in model.get_params()}
        return model.set_params(**{name: parameters[end] for name, end in ends.items() if end in parameters})

    @property
    def tags(self):
        return get_tags(self.prototype)

    @property
    def reads_text(self):
        return self.tags.input_tags.string and not self.tags.input_tags.two_d_array

    @property
    def is_classifier(self):
        return is_classifier(self.prototype)

    @property
    def is_regressor(self):
        return is_regressor(self.prototype)

    @property
    def takes_weights(self):
        return has_fit_parameter(self.prototype, "sample_weight")

    @property
    def takes_categories(self):
        return getattr(self.prototype, "categorical_features", None) or hasattr(self.prototype, "enable_categorical")


def case(prototype, variant="", *reasons, large=(20_000, 16), rtol=1e-6):
    return Case(prototype, variant, {name: why for reason in reasons for name, why in reason.items()}, large, rtol)


def because(reason, promises):
    return dict.fromkeys(promises.split(), reason)


PENALISED = because("a penalty on the coefficients is in the columns' units", "unit units")
LASSO = PENALISED | because("an L1 penalty grows as the targets, and the loss as their square", "target_unit")
PENALISED_INTERCEPT = because("the intercept is penalised, or absent", "shift target_shift")
DISTANCES = because("distances and variances add the columns up in their own units", "units timestamp")
FIXED_SCALE = DISTANCES | because("a parameter is a length in the columns' unit", "unit")
GRADIENT_STEPS = because(
    "a few steps of a set length start from zero", "shift unit units timestamp target_unit target_shift"
) | because("rows are visited in an order drawn by position", "repeats")
COUNTS = because("the columns are counts, whose zero and unit mean something", "shift unit units timestamp integers")
SAMPLED = because("rows are drawn by position", "repeats")
BOOTSTRAP = because("a bootstrap sample has a draw for each row, whatever it weighs", "repeats position")
FOLDS = because("rows fall into folds by position", "repeats position")
ALPHA_GRID = because("the alphas run down by eps from one that the widest column sets", "units timestamp")
POOLED = because("gamma='scale' follows the variance of all entries, which grows as the columns move apart", "shift")
DUAL = because("the dual's condition number is the square of the ratio of the columns' spreads", "timestamp")
WITHIN_TOL = because("the solver stops within tol, by a path that depends on the rows' order", "repeats")
TUBE = because("epsilon and C are in the targets' unit", "target_unit")
UNCENTRED = because("it works on the columns as they are, uncentred", "shift")
PRODUCTS = because("products of columns take on their origins", "shift") | because("and may round to zero", "tiny")

SUBNORMAL = because("subnormal distances have too few digits to part near ties", "tiny")

FOREST, TABLES = dict(n_estimators=5), dict(categorical_features="from_dtype")
LOGISTIC = linear_model.LogisticRegression(tol=1e-8)
SMOOTH, STAGED = svm.SVR(gamma=0.3, tol=1e-8), ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0)
SEARCH = dict(cv=2, error_score="raise")
JOBLIB = because("a search's n_jobs counts joblib's workers", "threads")
VECTORS = text.Word2Vec(8, min_count=1, epochs=1, sample=0)
SHARED_VECTORS = because("threads update shared vectors without locks", "one_model")
QUADRATIC, SMALL_NET = dict(large=(2000, 16)), dict(large=(600, 300))

CASES = [
    case(cluster.AgglomerativeClustering(), "", DISTANCES, large=(1000, 64)),
    case(cluster.AgglomerativeClustering(linkage="single"), "single", DISTANCES, large=(3000, 64)),
    case(cluster.AgglomerativeClustering(linkage="average", metric="l1"), "average", DISTANCES, **QUADRATIC),
    case(cluster.KMeans(3, n_init=2), "", DISTANCES, SAMPLED),
    case(decomposition.PCA(), "", DISTANCES, because("Lanczos iteration cannot find the last component", "sparse")),
    case(decomposition.PCA(svd_solver="covariance_eigh"), "covariance", DISTANCES),
    case(decomposition.PCA(1, svd_solver="randomized", whiten=True), "randomized", DISTANCES),
    case(decomposition.PCA(svd_solver="power"), "power", DISTANCES, rtol=1e-4),
    case(decomposition.ProbabilisticPCA(), "", DISTANCES),
    case(decomposition.ProbabilisticPCA(e_step="sample"), "sample", DISTANCES),
    case(decomposition.TruncatedSVD(), "", DISTANCES, UNCENTRED),
    case(density.HistogramDensity(), ""),
    case(density.KNeighborsDensity(), "", DISTANCES, **QUADRATIC),
    case(ensemble.DistilledClassifier(LOGISTIC, LOGISTIC), "", PENALISED),
    case(ensemble.ExtraTreesClassifier(**FOREST), ""),
    case(ensemble.ExtraTreesRegressor(**FOREST, **TABLES), "tables"),
    case(ensemble.GradientBoostingClassifier(**FOREST), ""),
    case(ensemble.GradientBoostingRegressor(n_estimators=20), ""),
    case(ensemble.GradientBoostingRegressor(n_estimators=20, loss="huber", subsample=0.8), "huber", SAMPLED),
    case(ensemble.HistGradientBoostingClassifier(max_iter=20, early_stopping=False), ""),
    case(ensemble.HistGradientBoostingRegressor(max_iter=20, early_stopping=False), ""),
    case(ensemble.HistGradientBoostingRegressor("absolute_error", max_iter=30, early_stopping=False), "median"),
    case(ensemble.RandomForestClassifier(**FOREST, **TABLES), "tables", BOOTSTRAP),
    case(ensemble.RandomForestRegressor(**FOREST), "", BOOTSTRAP),
    case(ensemble.XGBClassifier(n_estimators=10), ""),
    case(ensemble.XGBRegressor(n_estimators=10), ""),
    case(ensemble.XGBRegressor(n_estimators=10, subsample=0.8, grow_policy="lossguide"), "sampled", SAMPLED),
    case(text.CountVectorizer(), ""),
    case(text.CountVectorizer(analyzer="char_wb", ngram_range=(1, 3)), "characters"),
    case(text.TfidfTransformer(), "", COUNTS),
    case(text.TfidfVectorizer(ngram_range=(1, 2)), ""),
    case(text.WindowTagger(VECTORS, naive_bayes.GaussianNB()), "", SHARED_VECTORS),
    case(VECTORS, "", SHARED_VECTORS),
    case(kernel_ridge.KernelRidge(), "", PENALISED, PENALISED_INTERCEPT, large=(600, 200)),
    case(
        kernel_ridge.KernelRidge(kernel="rbf"), "rbf", FIXED_SCALE, because("no intercept", "target_shift"), **QUADRATIC
    ),
    case(linear_model.ElasticNet(0.05), "", LASSO),
    case(linear_model.ElasticNetCV(alphas=4, eps=0.01), "", LASSO, ALPHA_GRID, FOLDS, large=(1000, 200)),
    case(linear_model.Lasso(0.05, selection="random"), "", LASSO),
    case(linear_model.LassoCV(alphas=4, eps=0.01), "", ALPHA_GRID, FOLDS, large=(1000, 200)),
    case(linear_model.LinearRegression(), ""),
    case(linear_model.LinearRegression(positive=True), "positive"),
    case(linear_model.LogisticRegression(), "", PENALISED),
    case(linear_model.LogisticRegression(l1_ratio=1, solver="saga", tol=1e-8), "l1", PENALISED),
    case(linear_model.Perceptron(), "", GRADIENT_STEPS),
    case(linear_model.Ridge(), "", PENALISED),
    case(linear_model.RidgeCV(), "", PENALISED),
    case(linear_model.RidgeClassifier(), "", PENALISED),
    case(linear_model.SGDClassifier(), "", GRADIENT_STEPS),
    case(linear_model.SGDClassifier("log_loss", penalty="elasticnet", average=True), "averaged", GRADIENT_STEPS),
    case(linear_model.SGDRegressor(), "", GRADIENT_STEPS, large=(20_000, 100)),
    case(mixture.BayesianGaussianMixture(n_components=2), "", FIXED_SCALE, SAMPLED),
    case(mixture.GaussianMixture(), "", because("reg_covar is in the columns' unit", "unit units")),
    case(mixture.GaussianMixture(2, covariance_type="diag"), "diag", FIXED_SCALE, SAMPLED),
    case(model_selection.GridSearchCV(SMOOTH, {"C": [0.1, 10]}, **SEARCH), "", FIXED_SCALE, TUBE, JOBLIB),
    case(model_selection.RandomizedSearchCV(STAGED, {"max_depth": [1, 2, 4]}, n_iter=2, **SEARCH), "", JOBLIB),
    case(naive_bayes.BernoulliNB(), "", COUNTS),
    case(naive_bayes.GaussianNB(), "", because("the variance floor follows the widest column", "units")),
    case(naive_bayes.GaussianNB(var_smoothing=0), "unsmoothed"),
    case(naive_bayes.MultinomialNB(), "", COUNTS),
    case(neighbors.KNeighborsClassifier(), "", DISTANCES, **QUADRATIC),
    case(neighbors.KNeighborsClassifier(algorithm="brute", p=1), "manhattan", DISTANCES, **QUADRATIC),
    case(neighbors.KNeighborsRegressor(weights="distance", algorithm="kd_tree"), "tree", DISTANCES, **QUADRATIC),
    case(neighbors.KernelDensity(), "", FIXED_SCALE, **QUADRATIC),
    case(neighbors.KernelDensity(bandwidth="scott", kernel="exponential"), "scott", DISTANCES, **QUADRATIC),
    case(neighbors.NearestNeighbors(algorithm="brute"), "", DISTANCES, **QUADRATIC),
    case(neighbors.NearestNeighbors(p=2.5), "minkowski", DISTANCES, large=(600, 16)),
    case(neighbors.NearestNeighbors(p=100), "steep", DISTANCES, SUBNORMAL, large=(600, 16)),
    case(neural_network.MLPClassifier(20, max_iter=40, learning_rate_init=0.02), "", GRADIENT_STEPS, **SMALL_NET),
    case(
        neural_network.MLPRegressor(hidden_layer_sizes=20, max_iter=40, learning_rate_init=0.02),
        "",
        GRADIENT_STEPS,
        **SMALL_NET,
    ),
    case(
        neural_network.MLPRegressor(hidden_layer_sizes=(30,), solver="lbfgs", max_iter=10),
        "lbfgs",
        GRADIENT_STEPS,
        large=(600, 300),
    ),
    case(preprocessing.MinMaxScaler(), ""),
    case(preprocessing.PolynomialFeatures(), "", PRODUCTS),
    case(preprocessing.StandardScaler(), ""),
    case(preprocessing.StandardScaler(with_mean=False), "uncentred", UNCENTRED),
    case(svm.LinearSVC(), "", PENALISED, PENALISED_INTERCEPT),
    case(svm.LinearSVC(loss="hinge"), "hinge", PENALISED, PENALISED_INTERCEPT),
    case(svm.LinearSVC(penalty="l1", tol=1e-8), "l1", PENALISED, PENALISED_INTERCEPT, WITHIN_TOL),
    case(svm.SVC(), "", DISTANCES, POOLED, WITHIN_TOL, **QUADRATIC, rtol=2e-3),
    case(svm.SVC(gamma=0.3, tol=1e-8), "gamma", FIXED_SCALE, WITHIN_TOL, **QUADRATIC),
    case(svm.SVC(kernel="linear", probability=True), "linear", PENALISED, DUAL, FOLDS, **QUADRATIC, rtol=2e-3),
    case(svm.SVR(), "", DISTANCES, POOLED, WITHIN_TOL, TUBE, large=(2000, 70)),
    case(tree.DecisionTreeClassifier(), ""),
    case(tree.DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=9, **TABLES), "tables"),
    case(tree.DecisionTreeRegressor(), ""),
    case(tree.DecisionTreeRegressor(criterion="absolute_error", max_depth=6), "median"),
    case(tree.ExtraTreeClassifier(), ""),
    case(tree.ExtraTreeRegressor(), ""),
]


def each_case(promise=None, where=lambda case: True, *, text=False):
    """Parametrise over the cases that make a promise: those on numbers, those on text, or with None all."""
    cases = [case for case in CASES if text in (None, case.reads_text) and promise not in case.excuses and where(case)]
    # With `--dist loadgroup`, one worker takes a whole family, so its kernels are compiled once.
    marks = (pytest.mark.xdist_group(type(case.prototype).__module__) for case in cases)
    return pytest.mark.parametrize(
        "case", [pytest.param(c, marks=m) for c, m in zip(cases, marks, strict=True)], ids=str
    )
