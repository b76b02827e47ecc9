"""Bagging and voting make a better model out of several. Distillation passes some of the gain back to one tree."""

import tempfile

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import DecisionBoundaryDisplay

from skmlx.ensemble import DistilledClassifier
from skmlx.naive_bayes import GaussianNB
from skmlx.neighbors import KNeighborsClassifier
from skmlx.tree import DecisionTreeClassifier

X, y = make_moons(200, noise=0.35, random_state=0)
X_unlabelled, _ = make_moons(3000, noise=0.35, random_state=1)
X_test, y_test = make_moons(3000, noise=0.35, random_state=2)

tree = DecisionTreeClassifier(random_state=0).fit(X, y)
bag = BaggingClassifier(tree, n_estimators=50, random_state=0).fit(X, y)
members = [("bag", bag), ("neighbours", KNeighborsClassifier(15)), ("bayes", GaussianNB())]
vote = VotingClassifier(members, voting="soft").fit(X, y)
student = DecisionTreeClassifier(max_leaf_nodes=tree.get_n_leaves(), random_state=0)
distilled = DistilledClassifier(FrozenEstimator(vote), student).fit(X, y, X_unlabelled=X_unlabelled)

models = {"One tree": tree, "50 bagged trees": bag, "A vote of three": vote, "A tree taught by it": distilled}
figure, panels = plt.subplots(1, 4, figsize=(11, 3.1), layout="constrained")
for axes, (name, model) in zip(panels, models.items(), strict=True):
    print(title := f"{name}: {model.score(X_test, y_test):.1%}")
    DecisionBoundaryDisplay.from_estimator(
        model, X, response_method="predict_proba", plot_method="pcolormesh", eps=0.2, cmap="RdBu", alpha=0.5, ax=axes
    )
    axes.scatter(*X.T, c=y, cmap="RdBu", s=8)
    axes.set(title=title, xticks=[], yticks=[])
figure.suptitle("Predicted probabilities, and accuracy on new points")
figure.savefig(path := f"{tempfile.mkdtemp()}/combine_models.png")
print("Plot:", path)
