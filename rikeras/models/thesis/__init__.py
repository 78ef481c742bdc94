"""The thesis's networks: RIF, NCA, DBNs and the related work that it compares."""
