"""Scaling and polynomial expansion of numeric features."""

from skmlx.preprocessing._min_max import MinMaxScaler
from skmlx.preprocessing._polynomial import PolynomialFeatures
from skmlx.preprocessing._standard import StandardScaler

__all__ = ["MinMaxScaler", "PolynomialFeatures", "StandardScaler"]
