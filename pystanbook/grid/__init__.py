"""Grid approximation of a posterior, in log space, with NumPy alone."""
