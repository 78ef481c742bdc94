"""The mathematics of turning filters, in NumPy alone."""
