"""Drivers and kernels. They take checked arrays and know nothing of scikit-learn."""
