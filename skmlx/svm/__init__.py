"""Support vector machines."""

from skmlx.svm._linear import LinearSVC

__all__ = ["LinearSVC"]
