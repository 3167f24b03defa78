"""Finding the phrases of any caption, whether each is in the photo, and where."""
