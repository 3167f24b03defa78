"""One module per kind of data set. See `panocap.data.source` for what each offers."""
