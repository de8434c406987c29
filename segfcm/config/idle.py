"""Which settings have no effect, given the others."""

from segfcm.config.features import TEXTURE_FEATURES
from segfcm.config.objects import KNOWN_CLASSES
from segfcm.config.settings import Settings
from segfcm.config.solver import SolverSettings
from segfcm.methods import METHODS

_OF_THE_FIT = (
    *(name for name in SolverSettings.model_fields if name not in ("m", "metric")),
    *("centers", "fix_centers", "anchors", "flat_centers"),
)


def idle_settings(settings: Settings, *, colour: bool, channels: int) -> dict[str, str]:
    """Each setting that cannot change the result for an image of this kind, with the reason."""
    features = set(settings.features)
    textured = settings.texture_refinement or features & TEXTURE_FEATURES

    unknown = ", ".join(sorted(settings.feature_weights.keys() - features))
    rules = [
        ("denoise_width", settings.denoise != "gaussian", "without --denoise gaussian"),
        (
            "illumination_width",
            settings.illumination in ("none", "bias-field"),
            "without a filter of that width; add --illumination homomorphic",
        ),
        ("window outliers", colour, "on a colour image, which is never clipped"),
        ("channel_weights registration", channels == 1, "on one channel"),
        ("feature_weights", unknown, f"on {unknown}; add that to --features"),
        ("feature_weights", len(features) == 1, "on one feature block"),
        ("glcm_levels", "glcm" not in features, "without --features glcm"),
        ("texture_scale texture_window", not textured, "on these features; try --features glcm"),
        ("deep_model", "deep" not in features, "without --features deep"),
        ("min_region", not settings.regions, "without --regions"),
        ("split_objects min_object min_membership", not settings.objects, "without --objects"),
        ("diameter", settings.tissues not in ("cells", "stains"), "without cells or stains"),
        ("polarity", settings.tissues != "cells", "without --preset cells"),
        ("stain dab_threshold", settings.tissues != "stains", "without --preset stain"),
        ("dab_threshold", settings.stain == "eosin", "with --stain eosin"),
        (
            "channel_weights",
            settings.tissues == "stains",
            "on stains, which have their own colours",
        ),
        (" ".join(_OF_THE_FIT), settings.tissues in KNOWN_CLASSES, "on tissues with known centres"),
        ("max_clusters", settings.clusters != "auto", "without --clusters auto"),
        (
            "spatial_strength",
            METHODS[settings.method].strength is None,
            f"under --method {settings.method}",
        ),
        ("mrf_strength", not settings.mrf, "without --mrf"),
        ("init restarts", settings.centers, "where --centers gives the start"),
        ("tol max_iter robust", settings.fix_centers, "on fixed centres"),
        ("anchors", settings.centers, "beside --centers"),
        (" ".join(_OF_THE_FIT), settings.model, "with --model, which is already fitted"),
    ]
    return {name: reason for names, idle, reason in rules[::-1] if idle for name in names.split()}
