"""A polynomial of degree 12 overfits 20 points. A ridge penalty tames it, and so does stopping early."""

import tempfile

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import mean_squared_error

from skmlx.linear_model import Ridge, SGDRegressor
from skmlx.model_selection import bias_variance_decomposition
from skmlx.preprocessing import PolynomialFeatures, StandardScaler

rng = np.random.default_rng(1)
x, x_valid = rng.uniform(-1, 1, (20, 1)), np.linspace(-1, 1, 400)[:, None]
y, y_valid = (np.sin(3 * points[:, 0]) + rng.normal(0, 0.3, len(points)) for points in (x, x_valid))
expand = PolynomialFeatures(12, include_bias=False).fit(x)
scale = StandardScaler().fit(expand.transform(x))
X, X_valid = (scale.transform(expand.transform(points)) for points in (x, x_valid))
figure, (fits, trade, epochs) = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")

fits.plot(x, y, "k.")
for alpha in (1e-8, 0.1, 100):
    fits.plot(x_valid, Ridge(alpha).fit(X, y).predict(X_valid), label=f"alpha = {alpha:g}")
fits.set(title="Ridge fits", xlabel="x", ylabel="y", ylim=(-2, 2))

alphas = np.logspace(-3, 3, 13)
parts = [bias_variance_decomposition(Ridge(a), X, y, X_valid, y_valid, n_rounds=20, random_state=0) for a in alphas]
trade.loglog(alphas, parts, label=["their sum", "bias² and noise", "variance"])
trade.set(title="The trade-off", xlabel="alpha", ylabel="Squared error")
print(f"Best penalty: {alphas[np.argmin([part.expected_loss for part in parts])]:.2g}")

# Full-batch gradient descent with no penalty fits the broad shape first, and the noise later.
steps = np.unique(np.geomspace(1, 100_000, 16).astype(int))
descent = SGDRegressor(penalty=None, batch_size=None, learning_rate="constant", eta0=0.1, tol=None, warm_start=True)
errors = []
for more in np.diff(steps, prepend=0):
    descent.set_params(max_iter=more).fit(X, y)
    errors.append([mean_squared_error(y, descent.predict(X)), mean_squared_error(y_valid, descent.predict(X_valid))])
best = steps[np.argmin(errors, axis=0)[1]]
epochs.loglog(steps, errors, label=["training", "validation"])
epochs.axvline(best, color="black", linestyle=":", label="stop here")
epochs.set(title="Early stopping", xlabel="Steps of gradient descent", ylabel="Squared error")
print(f"Best number of steps: {best}")

for axes in (fits, trade, epochs):
    axes.legend()
figure.savefig(path := f"{tempfile.mkdtemp()}/bias_and_variance.png")
print("Plot:", path)
