"""The kernels for an NVIDIA GPU, one thread a voxel. `segfcm.kernels.cpu` documents each.

They keep to the plain core of numba's CUDA API (`jit`, `grid`, local and device arrays), which
its successors share.
"""

from segfcm.kernels.cuda.fcm import fcm_pass, strongest
from segfcm.kernels.cuda.memory import download, take, upload, zeros
from segfcm.kernels.cuda.mrf import mrf_iterations
from segfcm.kernels.cuda.neighbours import dissent_maps, neighbour_sum, rival_sums
from segfcm.kernels.cuda.nlm import guided_mean, non_local_means

__all__ = [
    "dissent_maps",
    "download",
    "fcm_pass",
    "guided_mean",
    "mrf_iterations",
    "neighbour_sum",
    "non_local_means",
    "rival_sums",
    "strongest",
    "take",
    "upload",
    "zeros",
]
