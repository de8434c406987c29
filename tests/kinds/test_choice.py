import numpy as np
import pytest
from kinds_phantoms import EOSIN, HAEMATOXYLIN, balls, fluorescence, section, trunk
from phantoms import SAMPLES, blobs
from skimage import data

import segfcm
from segfcm.config import request
from segfcm.image import Acquisition, Image
from segfcm.pipeline.choose import choose_preset

NUCLEI = balls((200, 240), [8] * 40)
CELLS = fluorescence(NUCLEI)


def image_of(array):
    colour = array.shape[-1] == 3
    return Image(array, channels=3 if colour else 1, colour=colour)


KINDS = {
    "cells": [CELLS, data.coins(), np.uint8((NUCLEI > 0)[..., None] * [0, 40, 200])],
    "stain": [
        data.immunohistochemistry(),
        section((HAEMATOXYLIN, NUCLEI > 0), (EOSIN, 0.3 * (CELLS > 110))),
        section((HAEMATOXYLIN, 0.3 * (NUCLEI > 0))),
    ],
    "body-ct": [trunk()[0], trunk()[0][12]],
    "photo": [data.astronaut(), data.chelsea(), data.coffee(), data.retina(), data.rocket()],
    "scan": [data.page(), data.camera(), data.gravel(), data.cell(), blobs()[0], np.eye(3)[:2, :2]],
}


@pytest.mark.parametrize("preset", KINDS)
def test_the_content_chooses(preset):
    assert {choose_preset(image_of(array)).preset for array in KINDS[preset]} == {preset}


def test_a_slice_of_a_head_is_no_trunk():
    head = segfcm.read(SAMPLES / "head_ct.dcm")
    assert choose_preset(head).preset == "brain-ct"
    assert choose_preset(Image(head.array, geometry=head.geometry)).preset != "body-ct"
    assert choose_preset(Image(head.array)).preset != "body-ct"


def test_a_radiological_header_rules_out_cells():
    assert choose_preset(Image(CELLS, acquisition=Acquisition(modality="PT"))).preset == "scan"


@pytest.mark.parametrize(
    ("settings", "preset"),
    [
        ({"clusters": 2, "min_object": 5, "report": True}, "cells"),
        ({"clusters": 3}, "scan"),
        ({"method": "flicm"}, "scan"),
    ],
)
def test_a_clustering_of_the_users_own_is_not_overruled(settings, preset):
    choice = choose_preset(image_of(CELLS), request(settings))
    assert choice.preset == preset
    assert preset == "cells" or "without it, cells suits" in choice.reason


def test_colour_with_equal_channels_is_grey():
    grey = data.camera()[::4, ::4]
    rgb = np.dstack([grey] * 3)
    stored = segfcm.segment(rgb, channel_axis=-1)
    assert stored.settings.preset == "scan"
    assert np.array_equal(stored.labels, segfcm.segment(grey).labels)
    assert segfcm.segment(rgb, channel_axis=-1, model=stored.model).centers.shape[1] == 1


def test_a_colour_model_still_takes_a_grey_photograph():
    coffee = data.coffee()[::4, ::4]
    model = segfcm.segment(coffee, channel_axis=-1).model
    result = segfcm.segment(coffee[..., [1, 1, 1]], channel_axis=-1, model=model)
    assert result.centers.shape[1] == 3


def test_dark_objects_get_a_hint():
    assert "--preset cells" in choose_preset(image_of(data.page())).reason
    assert "--preset cells" not in choose_preset(image_of(data.camera())).reason
