"""The one training loop, the objectives that plug into it, scoring and prediction."""
