"""Block by block against the whole volume at once, and the OME-Zarr on both sides."""

import json

import numpy as np
import pytest

from segfcm import InputError, SettingsError, segment
from segfcm.batch import segment_blockwise
from segfcm.blockwise import apply, blocks, overview
from segfcm.blockwise.blocks import block_shape
from segfcm.cli import main

zarr = pytest.importorskip("zarr")


def volume(shape=(40, 45, 50), noise=30):
    waves = sum(np.sin(axis / (4 + at)) for at, axis in enumerate(np.indices(shape, sparse=True)))
    levels = 200 + 100 * np.digitize(waves, [-0.5, 0.5])
    return (levels + np.random.default_rng(0).normal(0, noise, shape)).astype(np.uint16)


def ome(path, array, axes, version, scale):
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3)
    group.create_array("s0", data=array)
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    named = [{"name": a, **kinds.get(a, {"type": "space", "unit": "micrometer"})} for a in axes]
    steps = [
        {"type": "scale", "scale": scale},
        {"type": "translation", "translation": [7.0] * len(axes)},
    ]
    image = {"axes": named, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    older = {"multiscales": [{"version": version, **image}]}
    newer = {"ome": {"version": version, "multiscales": [image]}}
    group.update_attributes(older if version == "0.4" else newer)
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "block_shape", lambda shape, *_: (32,) * len(shape))
    monkeypatch.setattr(overview, "block_shape", blocks.block_shape)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((40, 45, 50), {}),
        ((40, 45, 50), {"mrf": True, "mrf_strength": 6, "spatial_strength": 2}),
        ((6, 70, 50), {"spacing": (5, 1, 1)}),
        ((70, 90), {"denoise": "gaussian"}),
        ((70, 90), {"denoise": "median", "method": "fcm-s2"}),
        *(((70, 90), {"method": name}) for name in ("flicm", "rfcm", "sfcm", "fcm-s")),
    ],
)
def test_blocks_leave_no_seam(out, shape, settings):
    array = volume(shape, 40)
    parts = segment_blockwise(array, out, clusters=3, **settings)
    whole = segment(array, clusters=3, **settings)
    np.testing.assert_allclose(parts.memberships[...], whole.memberships, atol=2e-4)
    assert (parts.labels[...] == whole.labels).mean() > 0.9999
    assert [each.count for each in parts.clusters] == np.bincount(parts.labels[...].ravel())[
        1:
    ].tolist()


@pytest.mark.parametrize("chunks", [(128, 128, 128), (1, 4000, 4000)])
@pytest.mark.parametrize("cost", [72, 4000])
def test_a_block_fills_its_memory_and_no_more(chunks, cost):
    block = np.array(block_shape((4000,) * 3, chunks, cost, 8))
    assert blocks.BLOCK_BYTES / 2 < np.prod(block + 16) * cost <= blocks.BLOCK_BYTES
    assert not (block % 2).any() and block.argmax() >= np.argmax(chunks)


@pytest.fixture
def too_large(monkeypatch):
    monkeypatch.setattr(overview, "OVERVIEW_VALUES", 1 << 14)
    monkeypatch.setattr(overview, "block_shape", lambda shape, *_: (64,) * len(shape))
    monkeypatch.setattr(blocks, "block_shape", lambda shape, *_: (256,) * len(shape))


def test_structures_too_small_for_the_coarse_copy_keep_their_cluster(out, too_large):
    array = np.random.default_rng(0).normal(100, 5, (500, 600)).astype(np.float32)
    array[1::100, 1::100] = array[2::100, 1::100] = 1000
    parts = segment_blockwise(array, out, clusters=2)
    assert ((parts.labels[...] == 2) == (array == 1000)).all()


def test_a_fit_on_patches_drops_a_zero_surround(out, too_large):
    array = np.pad(volume((30, 34, 36)), 9)
    parts = segment_blockwise(array, out, clusters=3)
    assert (parts.labels[...] == segment(array, clusters=3).labels).mean() > 0.999
    assert ((parts.labels[...] == 0) == (array == 0)).all()


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((40, 70, 30), {"mrf": True}),
        ((500, 600), {"window": (150, 460)}),
        ((150, 200), {"method": "flicm"}),
    ],
)
def test_a_fit_on_patches_finds_the_whole_volumes_centres(out, too_large, shape, settings):
    # A ramp makes each part of the volume unlike the rest.
    array = volume(shape, 40) + np.linspace(0, 60, shape[-1]).astype(np.uint16)
    parts = segment_blockwise(array, out, clusters=3, **settings)
    assert (parts.labels[...] == segment(array, clusters=3, **settings).labels).mean() > 0.999


def test_a_large_colour_plane_takes_colour_features(out, too_large):
    grey = (volume((200, 300), 15) // 2).astype(np.uint8)
    array, options = np.dstack([grey, 255 - grey, grey // 2]), {"channel_axis": -1, "clusters": 3}
    parts = segment_blockwise(array, out, features=["lab"], **options)
    whole = segment(array, preset="scan", features=["lab"], **options)
    assert (parts.labels[...] == whole.labels).mean() > 0.999


def test_a_dask_array_with_a_mask_and_nan(out):
    dask = pytest.importorskip("dask.array")
    array, mask = volume().astype(np.float32), np.zeros((40, 45, 50), bool)
    array[5, 5, 5], mask[3:, 2:30] = np.nan, True
    lazy = {"mask": dask.from_array(mask, 17), "clusters": 3, "mrf": True}
    parts = segment_blockwise(dask.from_array(array, 20), out, **lazy)
    whole = segment(array, mask=mask, clusters=3, mrf=True)
    assert ((parts.labels[...] == 0) == (whole.labels == 0)).all()
    assert (parts.labels[...] == whole.labels).mean() > 0.999
    assert "1 voxel is NaN" in segment_blockwise(array, out, clusters=3).warnings[0]


def test_a_saved_model_is_applied(out, tmp_path):
    fitted = segment(volume() + 20, clusters=3)
    model = fitted.save_model(tmp_path / "model.json")
    parts = segment_blockwise(volume(), out, model=model)
    np.testing.assert_array_equal(parts.model.centers, fitted.model.centers)
    assert (parts.labels[...] == segment(volume(), model=model).labels).mean() > 0.999


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_keeps_its_grid(tmp_path, out, version, monkeypatch):
    monkeypatch.setattr(apply, "_COARSEST_LEVEL", 30)
    array = volume()
    stored = np.stack([np.zeros((2, *array.shape), array.dtype), [array, 900 - array]])
    source = ome(tmp_path / "in.zarr", stored, "tczyx", version, [1, 1, 600, 500, 500])
    words = [str(source), "-o", str(out), "--clusters", "3", "--maps", "uncertainty"]
    assert main(words) == 1  # Two time points.
    assert main([*words, "--volume", "1"]) == 0

    whole = segment(stored[1], channel_axis=0, spacing=(0.6, 0.5, 0.5), clusters=3)
    labels = zarr.open_group(out / "labels.zarr", mode="r")
    assert (labels["0"][...] == whole.labels).mean() > 0.9999
    assert (labels["1"][...] == labels["0"][::2, ::2, ::2]).all()
    (image,) = (labels.attrs if version == "0.4" else labels.attrs["ome"])["multiscales"]
    assert image["axes"][0] == {"name": "z", "type": "space", "unit": "micrometer"}
    scale, shift = image["datasets"][1]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([1200, 1000, 1000], [7, 7, 7])
    doubt = zarr.open_array(out / "uncertainty.zarr/0", mode="r")[...]
    record = json.loads((out / "result.json").read_text())
    assert record["shape"] == [40, 45, 50]
    assert record["mean_uncertainty"] == pytest.approx(doubt.mean(), rel=1e-3)
    assert record["clusters"][0]["size"] == pytest.approx(whole.clusters[0].size, rel=1e-3)


def test_another_volumes_result_is_not_replaced(out):
    first = segment_blockwise(volume((40, 40)), out, clusters=3)
    with pytest.raises(InputError, match="another input"):
        segment_blockwise(volume((40, 41)), out, clusters=3)
    assert first.labels[...].all()


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"preset": "brain-mr"}, "--mask brain, --illumination bias-field, --tissues brain"),
        ({"method": "frfcm"}, "--method frfcm"),
        ({"features": ["glcm"]}, "--features glcm"),
        ({"superpixels": 50}, "--superpixels"),
        ({"regions": True}, "--regions"),
    ],
)
def test_a_stage_that_needs_the_whole_image_is_refused(out, settings, name):
    with pytest.raises(SettingsError, match=f"{name} cannot run block by block"):
        segment_blockwise(volume(), out, **settings)


def test_an_unclear_or_damaged_store_is_refused(tmp_path, out):
    zarr.create_array(path := tmp_path / "rgb.zarr", data=np.ones((9, 9, 3)))
    with pytest.raises(InputError, match="which axis holds channels"):
        segment_blockwise(path, out)
    zarr.create_array(path := tmp_path / "cut.zarr", data=volume((40, 40)))
    (path / "c/0/0").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"cut\.zarr: is damaged"):
        segment_blockwise(path, out)
    assert not out.exists()
