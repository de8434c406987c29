import numpy as np
import pytest
from kinds_phantoms import DAB, EOSIN, HAEMATOXYLIN, balls, section
from phantoms import dice
from skimage.data import immunohistochemistry

import segfcm
from segfcm.errors import InputError

NUCLEI = balls((260, 300), [9] * 60, gap=4)
POSITIVE = (NUCLEI > 0) & (NUCLEI % 4 == 0)


def stain(picture, **settings):
    return segfcm.segment(picture, preset="stain", channel_axis=-1, **settings)


def slide(dab, haematoxylin=0.4, **options):
    return section((HAEMATOXYLIN, haematoxylin * (NUCLEI > 0)), (DAB, dab * POSITIVE), **options)


@pytest.mark.parametrize("strength", [0.5, 1])
def test_h_and_e(strength):
    tissue = np.indices(NUCLEI.shape)[1] > 60
    nuclei = (NUCLEI > 0) & tissue
    result = stain(section((HAEMATOXYLIN, strength * nuclei), (EOSIN, 0.4 * strength * tissue)))
    assert result.tissues == ("background", "haematoxylin", "eosin")
    for label, truth in enumerate([~tissue, nuclei, tissue & ~nuclei], 1):
        assert dice(result.labels == label, truth) > 0.9
    assert set(result.measures) == {"object_count"}


def test_tissue_without_nuclei_has_no_haematoxylin():
    y, x = np.indices(NUCLEI.shape)
    result = stain(section((EOSIN, 0.4 + 0.2 * np.sin(x / 5 + y / 9))))
    assert [cluster.count for cluster in result.clusters][:2] == [0, 0]


@pytest.mark.parametrize(
    "picture",
    [slide(1), slide(1.6), slide(1, 0.15), slide(1, lamp=(190, 200, 185))],
    ids=["usual", "dark DAB", "pale counterstain", "dim green lamp"],
)
def test_the_positive_share_is_the_same_on_every_slide(picture):
    result = stain(picture)
    assert result.tissues == ("background", "haematoxylin", "DAB")
    assert result.measures["object_count"] == 60
    assert result.measures["positive_nuclei_percent"] == 25
    assert result.measures["positive_area_percent"] == pytest.approx(25, abs=4)
    assert np.count_nonzero(result.tables["objects"]["cluster"] == "DAB") == 15
    assert not result.warnings


def test_a_negative_slide_reads_zero():
    result = stain(slide(0, 0.9))
    assert result.measures["positive_area_percent"] == result.measures["positive_count"] == 0
    assert result.measures["object_count"] == 60


def test_faint_dab_is_noted_and_can_be_counted():
    assert "too faint" in stain(slide(0.48)).warnings[0]
    assert stain(slide(0.48), dab_threshold=0.3).measures["positive_count"] == 15


def test_dab_in_the_cytoplasm_is_noted():
    assert "by count means little" in stain(immunohistochemistry()).warnings[0]


def test_a_grey_picture_is_refused():
    with pytest.raises(InputError, match="by colour"):
        segfcm.segment(slide(1)[..., 0], preset="stain")
