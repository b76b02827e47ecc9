"""Naive Bayes classifiers."""

from skmlx.naive_bayes._discrete import BernoulliNB, MultinomialNB
from skmlx.naive_bayes._gaussian import GaussianNB

__all__ = ["BernoulliNB", "GaussianNB", "MultinomialNB"]
