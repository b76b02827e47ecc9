"""What a tree of 64 leaves gains from a boosted teacher, when a fifth of the training rows have labels."""

import numpy as np
from sklearn.model_selection import train_test_split

from skmlx.ensemble import DistilledClassifier, HistGradientBoostingClassifier
from skmlx.tree import DecisionTreeClassifier

from .common import Benchmark, real_table, tracked
from .memory import memory_rise


class Distillation(Benchmark):
    params = [
        ["adult", "bank_marketing", "covertype_sample"],
        ["labels_alone", "distilled", "distilled_with_unlabelled", "teacher"],
    ]
    param_names = ["case", "training"]

    def setup(self, case, training):
        super().setup(case, training)
        if hasattr(self, "X"):
            return
        X, self.y = real_table(case)
        self.X = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column).to_numpy(float)
        self.fit(training, 0)

    def fit(self, training, seed):
        """The fitted model, and the held-out rows."""
        X, X_test, y, y_test = train_test_split(self.X, self.y, test_size=0.25, random_state=seed)
        X, X_unlabelled, y, _ = train_test_split(X, y, train_size=0.2, random_state=seed)
        teacher = HistGradientBoostingClassifier(random_state=seed)
        student = DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=64, random_state=seed)
        model = {"labels_alone": student, "teacher": teacher}.get(training, DistilledClassifier(teacher, student))
        extra = {"X_unlabelled": X_unlabelled} if training == "distilled_with_unlabelled" else {}
        return model.fit(X, y, **extra), (X_test, y_test)

    def time_fit(self, case, training):
        self.fit(training, 0)

    @tracked("bytes")
    def track_memory(self, case, training):
        return memory_rise(lambda: self.fit(training, 0))

    @tracked("held-out accuracy, mean of 5 splits")
    def track_quality(self, case, training):
        fits = (self.fit(training, seed) for seed in range(5))
        return float(np.mean([model.score(*held_out) for model, held_out in fits]))
