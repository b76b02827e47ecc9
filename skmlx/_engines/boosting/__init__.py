"""Second-order gradient boosting on histograms. `driver.py` is the way in."""
