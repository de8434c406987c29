"""What is known of the body: an atlas of the head, and what follows from placing it."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    blood="find_blood",
    coregistration="register_channel",
    hyperintensities="find_hyperintensities",
    cavity="intracranial_mask",
    fractions="mixing_fractions",
    placement="place_atlas",
    recognition="recognise_head",
)
