"""The napari plug-in. napari finds its parts through napari.yaml; nothing else imports them."""
