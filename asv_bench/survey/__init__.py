"""Every public estimator and function, timed through every way in. `python -m asv_bench.survey --help` says how."""
