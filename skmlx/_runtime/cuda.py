"""The only module that imports the CUDA libraries, and only once the GPU is asked for."""


def describe() -> str:
    try:
        from numba import cuda

        return cuda.get_current_device().name
    except Exception as error:
        return f"none ({type(error).__name__})"
