"""The predictor for each device."""

from typing import Any

from skmlx._engines.trees.predict import Predictor


def predictor_on(device: str | None) -> Any:
    """The class, whose module is imported only if the GPU is asked for."""
    if device != "cuda":
        return Predictor
    from skmlx._engines.trees.predict_cuda import GpuPredictor

    return GpuPredictor
