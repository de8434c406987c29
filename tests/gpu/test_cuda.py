"""The GPU kernels without a card: run under numba's simulator, and compiled for sm_90."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from phantoms import blobs

import segfcm

KERNEL_TESTS = Path(__file__).parents[1] / "kernels" / "test_kernels.py"

WHOLE_CHAIN = """
import numpy as np, segfcm
rng = np.random.default_rng(0)
image = np.repeat([20.0, 50, 80], 4) + rng.normal(0, 9, (11, 12))
for settings in ({"mrf": True, "spatial_strength": 1}, {"method": "flicm", "max_iter": 3}):
    cpu, gpu = (segfcm.segment(image, clusters=3, device=d, **settings) for d in ("cpu", "cuda"))
    assert (cpu.labels == gpu.labels).all()
    np.testing.assert_allclose(gpu.memberships, cpu.memberships, atol=1e-4)
cpu, gpu = (segfcm.FuzzyCMeans(3, device=d).fit(image.T[:, :2]) for d in ("cpu", "cuda"))
np.testing.assert_allclose(gpu.cluster_centers_, cpu.cluster_centers_, rtol=1e-4)
"""


def simulated(*arguments):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "SEGFCM_TEST_DEVICE": "cuda"}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_kernels_match_their_oracles_under_the_simulator():
    simulated("-m", "pytest", "-q", "-p", "no:cacheprovider", KERNEL_TESTS)


def test_results_match_the_cpu_under_the_simulator():
    simulated("-c", WHOLE_CHAIN)


def test_every_kernel_compiles_for_sm_90(monkeypatch):
    pytest.importorskip("numba_cuda", reason="compiling needs the cuda extra")
    from numba import cuda

    from segfcm.kernels import cuda as kernels
    from segfcm.kernels.cuda import fcm, memory, mrf, neighbours, nlm

    compiled = {}

    def compile_instead(kernel, blocks, threads, arguments):
        if kernel not in compiled:
            types = tuple(map(numba.typeof, arguments))
            compiled[kernel] = cuda.compile_ptx(kernel.py_func, types, cc=(9, 0))[0]

    class OnHost(np.ndarray):
        copy_to_device = np.ndarray.__iadd__
        copy_to_host = np.ndarray.copy
        _numba_type_ = property(lambda self: numba.typeof(np.asarray(self)))

    # numba asks the card for its architecture when a kernel calls a shared formula.
    card = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)
    monkeypatch.setattr(memory, "_launch", compile_instead)
    monkeypatch.setattr(memory, "_allocate", lambda size, kind: np.zeros(size, kind).view(OnHost))
    maps, mask = kernels.zeros((2, 3, 3, 3)), kernels.upload(np.ones((3, 3, 3), bool))
    rows, centers, offsets = maps.reshape(2, -1), np.eye(2), np.eye(3, dtype=np.intp)
    kernels.fcm_pass(rows, centers, 2)
    kernels.strongest(rows)
    kernels.take(rows, offsets[0])
    kernels.neighbour_sum(maps, mask, np.ones((3, 3, 3), "f4"), maps)
    kernels.dissent_maps(rows, centers, rows, mask, 2, rows)
    kernels.rival_sums(maps, np.ones(3, "f4"), 2, maps)
    kernels.mrf_iterations(maps, 1, coupling=np.ones(3, "f4"), floor=0.1)
    kernels.non_local_means(maps[0], mask, offsets, offsets[0], 1, 1, maps[1])
    kernels.guided_mean(maps[0], maps[0], mask, offsets, 1, maps[1])
    memory.absent.cache_clear()

    modules = (fcm, memory, mrf, neighbours, nlm)
    kind = type(next(iter(compiled)))
    declared = {each for module in modules for each in vars(module).values() if type(each) is kind}
    assert declared < set(compiled)
    assert all(".target sm_90" in ptx for ptx in compiled.values())


def test_cupy_arrays_are_taken():
    cupy = pytest.importorskip("cupy", reason="this needs CuPy and a card")
    image, mask = blobs()[0], np.tri(96, dtype=bool)
    result = segfcm.segment(cupy.asarray(image), mask=cupy.asarray(mask), clusters=3)
    assert result.settings.device == "cuda"
    np.testing.assert_array_equal(
        result.labels, segfcm.segment(image, mask=mask, clusters=3).labels
    )
    rows = image.reshape(-1, 1)
    on_card = segfcm.FuzzyCMeans(3, device="cuda").fit(cupy.asarray(rows))
    np.testing.assert_array_equal(on_card.labels_, segfcm.FuzzyCMeans(3).fit(rows).labels_)


def test_an_absent_card_is_a_one_line_error():
    from numba import cuda

    if cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(segfcm.InputError, match=r"^no CUDA GPU.*--device cpu$"):
        segfcm.segment(np.eye(9), clusters=2, device="cuda")


def test_a_full_card_is_a_one_line_error(monkeypatch):
    from segfcm.kernels.cuda import memory

    def refuse(size, kind):
        raise RuntimeError("[2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY")

    monkeypatch.setattr(memory, "_allocate", refuse)
    with pytest.raises(segfcm.InputError, match=r"no room.*--device cpu$"):
        segfcm.segment(np.eye(9), clusters=2, device="cuda")
