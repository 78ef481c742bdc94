"""The run folder and its format. Training writes it, and inference reads it."""
