"""Features from raw data. See `skmlx.feature_extraction.text`."""

__all__: list[str] = []
