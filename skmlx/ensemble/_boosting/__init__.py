"""The histogram boosters: scikit-learn's and XGBoost's interfaces to one engine."""
