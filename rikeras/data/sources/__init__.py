"""Which images and labels a folder, a table or an array holds."""
