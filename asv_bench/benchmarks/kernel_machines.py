"""SVC, SVR and KernelRidge beside scikit-learn and scikit-learn-intelex."""

import numpy as np
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale

from .common import Fit, Predict, hold_out, left_out, peer, real_table


def classes(n_rows, n_features):
    X, y = make_classification(n_rows * 3 // 2, n_features, n_informative=n_features // 2, flip_y=0.05, random_state=0)
    return scale(X), y


def curve(n_rows, n_features):
    return tuple(map(scale, make_friedman1(n_rows * 3 // 2, n_features, noise=1, random_state=0)))


def messages():
    X, y = real_table("sms_spam")
    return TfidfVectorizer().fit_transform(X.iloc[:, 0]), np.asarray(y)


CASES = {
    "svc": ("svm.SVC", {}, lambda: classes(20_000, 28)),
    "svr": ("svm.SVR", {}, lambda: curve(20_000, 28)),
    "svc_C_100": ("svm.SVC", dict(C=100), lambda: classes(8000, 10)),
    "svc_linear": ("svm.SVC", dict(kernel="linear"), lambda: classes(5000, 28)),
    "svc_wide": ("svm.SVC", {}, lambda: classes(5000, 500)),
    "svc_digits": ("svm.SVC", {}, lambda: load_digits(return_X_y=True)),
    "svc_text": ("svm.SVC", {}, messages),
    "svc_small": ("svm.SVC", {}, lambda: classes(200, 8)),
    "ridge_rbf": ("kernel_ridge.KernelRidge", dict(kernel="rbf"), lambda: curve(4000, 28)),
    "ridge_linear": ("kernel_ridge.KernelRidge", {}, lambda: curve(4000, 28)),
}


PARAMS = [list(CASES), ["skmlx", "sklearn", "sklearnex"]]


class Models:
    shared_models, skip_params = CASES, left_out(["svr"], ["sklearn"])

    @staticmethod
    def load(case):
        return hold_out(*CASES[case][2](), test_size=1 / 3)

    def make(self, case, library):
        module, name = CASES[case][0].split(".")
        return getattr(peer(f"{library}.{module}"), name)(**CASES[case][1])


class KernelFit(Models, Fit):
    params = PARAMS


class KernelPredict(Models, Predict):
    params = PARAMS
