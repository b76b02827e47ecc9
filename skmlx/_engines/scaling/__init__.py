"""Statistics of columns, and the maps from a row of features to another."""
