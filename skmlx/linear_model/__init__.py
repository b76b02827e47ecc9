"""Linear models for regression and classification."""

from skmlx.linear_model._elastic_net import ElasticNet, Lasso
from skmlx.linear_model._elastic_net_cv import ElasticNetCV, LassoCV
from skmlx.linear_model._least_squares import LinearRegression, Ridge, RidgeClassifier
from skmlx.linear_model._logistic import LogisticRegression
from skmlx.linear_model._ridge_cv import RidgeCV
from skmlx.linear_model._sgd_classifiers import Perceptron, SGDClassifier
from skmlx.linear_model._sgd_regressor import SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Perceptron",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
]
