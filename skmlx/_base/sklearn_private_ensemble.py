"""As `sklearn_private`, for names that cost the import of `sklearn.ensemble`."""

from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting

__all__ = ["BaseHistGradientBoosting"]
