"""Manifests, readers, the decoded cache, splits and augmentation."""
