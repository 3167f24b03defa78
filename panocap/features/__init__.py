"""CNN features, pooled under regions and stored in Zarr."""
