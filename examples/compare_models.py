"""Is one model really better than another? Resampling verdicts, beside SciPy's t-tests."""

import tempfile

from scipy import stats
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skmlx.linear_model import Ridge
from skmlx.preprocessing import PolynomialFeatures, StandardScaler
from skmlx.stats import bootstrap_ci, compare_models, paired_bootstrap_test, permutation_test

X, y = make_friedman1(800, n_features=5, noise=1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
models = {
    name: make_pipeline(StandardScaler(), PolynomialFeatures(degree), Ridge())
    for name, degree in [("linear", 1), ("quadratic", 2), ("cubic", 3)]
}
predictions = {name: model.fit(X_train, y_train).predict(X_test) for name, model in models.items()}
linear, cubic = predictions["linear"], predictions["cubic"]

options = {"metric": "mean_squared_error", "n_resamples": 1999, "random_state": 0}
print(bootstrap_ci(y_test, cubic, **options))
print(comparison := compare_models(y_test, predictions, **options))

# A t-test suits a metric that is a mean over rows. Resampling suits any metric.
linear_errors, cubic_errors = (linear - y_test) ** 2, (cubic - y_test) ** 2
differences = {
    "paired bootstrap": paired_bootstrap_test(y_test, linear, cubic, **options),
    "permutation": permutation_test(y_test, linear, cubic, **options),
    "paired t": stats.ttest_rel(linear_errors, cubic_errors),
    "two-sample t, for separate test sets": stats.ttest_ind(linear_errors[:200], cubic_errors[200:], equal_var=False),
}
for name, result in differences.items():
    print(f"{name}: p = {result.pvalue:.2g}")
    assert result.pvalue < 0.01

offset = stats.ttest_1samp(cubic - y_test, 0)
print(f"one-sample t, that the residuals average zero: p = {offset.pvalue:.2g}")
assert offset.pvalue > 0.01

comparison.plot().figure.savefig(path := f"{tempfile.mkdtemp()}/compare_models.png")
print("Plot:", path)
