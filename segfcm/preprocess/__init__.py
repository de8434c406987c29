"""Stages that come before features. Each is a function on 2-D and 3-D arrays."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    bias_field="correct_bias_field",
    contrast="stretch_contrast",
    denoise="denoise_gaussian denoise_median denoise_nlm",
    foreground="foreground_mask",
    homomorphic="correct_homomorphic",
    noise="estimate_noise",
    **{"segfcm.anatomy.masks": "brain_mask_ct brain_mask_mr"},
)
