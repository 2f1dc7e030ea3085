import numpy as np


def partitions(count):
    """Every way to put that many neurons on cores, apart from the cores' numbers."""
    found = [[0]]
    for _ in range(count - 1):
        found = [[*cores, core] for cores in found for core in range(max(cores) + 2)]
    return np.array(found, np.int32)
