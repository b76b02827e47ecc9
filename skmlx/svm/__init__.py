"""Support vector machines."""

from skmlx.svm._linear import LinearSVC
from skmlx.svm._svc import SVC
from skmlx.svm._svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
