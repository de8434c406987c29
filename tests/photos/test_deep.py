import sys
from importlib.util import find_spec

import numpy as np
import pytest

import segfcm
from segfcm.features import deep

needs_extra = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")), reason="needs the deep extra"
)


def textures():
    """Stripes beside dots, with the same two greys in equal shares."""
    y, x = np.indices((200, 300))
    truth = x >= 150
    grey = np.where(truth, y // 4 % 2, (y // 4 + x // 4) % 2) * 120 + 60
    return grey.astype(np.uint8)[..., None].repeat(3, axis=2), truth


@needs_extra
def test_the_preset_tells_patterns_apart_quietly_and_computes_features_once(capfd):
    image, truth = textures()
    deep._tokens.cache_clear()
    two, three = (
        segfcm.segment(image, channel_axis=-1, preset="photo-deep", clusters=clusters)
        for clusters in (2, 3)
    )
    assert abs(((two.labels == 1) == truth).mean() - 0.5) > 0.45
    assert three.labels.max() == 3
    assert deep._tokens.cache_info().misses == 1
    assert capfd.readouterr() == ("", "")


@needs_extra
def test_features_at_pixels_and_a_model_in_a_folder(tmp_path):
    image, truth = textures()
    features = deep.deep_features(image, channel_axis=-1)
    assert features.shape == (32, 200, 300)
    left, right = (features[:, :100, part].mean(axis=(1, 2)) for part in np.s_[:150, 150:])
    nearer_right = (
        np.einsum("fyx,f->yx", features, right - left) > (right @ right - left @ left) / 2
    )
    assert (nearer_right == truth)[100:].mean() > 0.95
    deep._network(deep.DEEP_MODEL).save_pretrained(tmp_path)
    assert np.array_equal(deep.deep_features(image, str(tmp_path), channel_axis=-1), features)


@needs_extra
@pytest.mark.parametrize("config", [None, '{"model_type": "bert"}', '{"model_type": "dinov2"}'])
def test_a_folder_without_the_model_is_refused(tmp_path, config):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(segfcm.InputError, match=r"cannot be loaded.*--deep-model"):
        segfcm.segment(textures()[0], channel_axis=-1, preset="photo-deep", deep_model=tmp_path)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(segfcm.InputError, match="'deep' extra"):
        deep.deep_features(np.eye(20), "not loaded yet")
