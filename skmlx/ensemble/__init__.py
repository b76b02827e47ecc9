"""Ensembles of trees."""

__all__: list[str] = []
