"""One module per `kind` of segmenter in the config. Each offers `load`."""
