"""The names of the brain's tissues, and the names and numbers of its structures."""

from enum import IntEnum

CSF, GREY, WHITE = TISSUES = ("CSF", "grey matter", "white matter")
"""The order of the atlas's tissue priors."""


class Structure(IntEnum):
    """FreeSurfer's number of each structure; of the left one, where there are two."""

    CEREBRAL_WHITE = 2
    CEREBRAL_CORTEX = 3
    LATERAL_VENTRICLE = 4
    TEMPORAL_HORN = 5
    CEREBELLAR_WHITE = 7
    CEREBELLAR_CORTEX = 8
    THALAMUS = 10
    CAUDATE = 11
    PUTAMEN = 12
    PALLIDUM = 13
    THIRD_VENTRICLE = 14
    FOURTH_VENTRICLE = 15
    BRAINSTEM = 16
    HIPPOCAMPUS = 17
    AMYGDALA = 18
    OUTER_CSF = 24
    ACCUMBENS = 26
    VENTRAL_DIENCEPHALON = 28


_PAIRED = {
    Structure.CEREBRAL_WHITE: (41, "Cerebral-White-Matter"),
    Structure.CEREBRAL_CORTEX: (42, "Cerebral-Cortex"),
    Structure.LATERAL_VENTRICLE: (43, "Lateral-Ventricle"),
    Structure.TEMPORAL_HORN: (44, "Inf-Lat-Vent"),
    Structure.CEREBELLAR_WHITE: (46, "Cerebellum-White-Matter"),
    Structure.CEREBELLAR_CORTEX: (47, "Cerebellum-Cortex"),
    Structure.THALAMUS: (49, "Thalamus"),
    Structure.CAUDATE: (50, "Caudate"),
    Structure.PUTAMEN: (51, "Putamen"),
    Structure.PALLIDUM: (52, "Pallidum"),
    Structure.HIPPOCAMPUS: (53, "Hippocampus"),
    Structure.AMYGDALA: (54, "Amygdala"),
    Structure.ACCUMBENS: (58, "Accumbens-area"),
    Structure.VENTRAL_DIENCEPHALON: (60, "VentralDC"),
}
_UNPAIRED = {
    Structure.THIRD_VENTRICLE: "3rd-Ventricle",
    Structure.FOURTH_VENTRICLE: "4th-Ventricle",
    Structure.BRAINSTEM: "Brain-Stem",
    Structure.OUTER_CSF: "CSF",
}

RIGHT_OF = {int(left): right for left, (right, _) in _PAIRED.items()}
"""The number of the right one, by the number of the left."""

STRUCTURE_NAMES = dict(
    sorted(
        [(int(left), f"Left-{name}") for left, (_, name) in _PAIRED.items()]
        + [(right, f"Right-{name}") for right, name in _PAIRED.values()]
        + [(int(number), name) for number, name in _UNPAIRED.items()]
    )
)
"""FreeSurfer's name for each number in a map of structures."""
