"""One image file, as pixels in the format that a model takes."""
