"""SavedModel export."""

from rikeras.serving.export import export_model

__all__ = ["export_model"]
