"""Image captioning with attention over panoptic segments. The public API is `panocap.api`."""
