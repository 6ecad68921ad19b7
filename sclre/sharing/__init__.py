"""Sharing features between tasks at different levels of granularity (Hwang, Sha and Grauman)."""

from sclre.sharing.distances import chi2_distances
from sclre.sharing.estimators import AveragedChi2Kernel, FeatureSharingClassifier

__all__ = ["AveragedChi2Kernel", "FeatureSharingClassifier", "chi2_distances"]
