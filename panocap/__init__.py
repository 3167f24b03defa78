"""Image captioning with attention over panoptic segments.

`panocap.api` is for captioning photos, and `panocap.extend` is for writing plug-ins.
"""
