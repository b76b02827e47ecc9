"""How finely to split work that takes only milliseconds, as each pass of k-means does."""

_TASK_NANOSECONDS = 60_000  # what a task costs in Python, during which other threads may be waiting for the GIL


def chunk_for(n_items: int, item_nanoseconds: float, multiple: int = 1) -> int:
    """The items in a task. It does not depend on the threads, so sums over tasks do not either.

    With a thread for each of t tasks the time is work / t + t * overhead, which is least at sqrt(work / overhead).
    A power of two shares out evenly on most machines.
    """
    n_tasks = 1 << (int(1 + n_items * item_nanoseconds / _TASK_NANOSECONDS).bit_length() - 1) // 2
    return (-(-n_items // (n_tasks * multiple)) or 1) * multiple
