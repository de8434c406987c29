"""What is measured at each voxel. Each block is a function on 2-D and 3-D arrays."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    colour="hsv_features lab_features rgb_features",
    deep="deep_features",
    filter_bank="filter_bank_features",
    glcm="GLCM_PROPERTIES glcm_features",
    scaling="pca_features whiten_features",
    superpixels="superpixel_labels",
    wavelet="wavelet_features",
)
