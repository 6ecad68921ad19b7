"""A user's own photos: from a folder to a calibrated model and its report."""
