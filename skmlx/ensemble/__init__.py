"""Ensembles of trees."""

from skmlx.ensemble._boosting.hist import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from skmlx.ensemble._boosting.xgb import XGBClassifier, XGBRegressor
from skmlx.ensemble._distillation import DistilledClassifier
from skmlx.ensemble._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from skmlx.ensemble._gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor

__all__ = [
    "DistilledClassifier",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "XGBClassifier",
    "XGBRegressor",
]
