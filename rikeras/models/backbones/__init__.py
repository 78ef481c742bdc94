"""Networks that can start from pretrained weights."""
