"""The exact tree grower behind decision trees, forests and classical gradient boosting."""
