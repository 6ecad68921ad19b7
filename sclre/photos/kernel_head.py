"""Ridge regression on a Gaussian kernel. With a bounded number of landmarks, its cost is linear."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LANDMARKS = 2000
_RIDGE = 0.03
_LOGIT_SCALE = 10  # the outputs lie near 0 and 1; calibration does the rest


class KernelHead(nn.Module):
    """Scores fine classes or superclasses; a superclass takes the best score of its members."""

    landmarks: Tensor
    weights: Tensor
    members: Tensor

    def __init__(self, landmarks: Tensor, weights: Tensor, members: Tensor) -> None:
        super().__init__()
        self.register_buffer("landmarks", landmarks)
        self.register_buffer("weights", weights)  # (landmarks + 1, outputs); the last row is a bias
        self.register_buffer("members", members)  # (superclasses, outputs), true or false

    def forward(self, features: Tensor) -> Tensor:
        scores = (_kernel(features, self.landmarks) @ self.weights[:-1] + self.weights[-1]).float()
        return _LOGIT_SCALE * scores[:, None].masked_fill(~self.members, -1).amax(2)

    @classmethod
    def fit(cls, features: Tensor, targets: Tensor, labels: Tensor, classes: int) -> "KernelHead":
        """`targets` are fine classes, or the `labels` again. The rows come in a random order."""
        hot = F.one_hot(targets.unique(return_inverse=True)[1]).double()
        members = F.one_hot(labels, classes).double().T @ hot > 0
        landmarks, bias = features[:_LANDMARKS].clone(), hot.mean(0, keepdim=True)
        among = _kernel(landmarks, landmarks)
        eye = torch.eye(len(among)).to(among)
        if len(features) == len(landmarks):
            matrix, right = among + _RIDGE * eye, hot - bias
        else:  # Nystroem's approximation
            matrix, right = _RIDGE * among + 1e-6 * eye, torch.zeros_like(hot[: len(among)])
            for rows, wanted in zip(features.split(4096), (hot - bias).split(4096), strict=True):
                kernel = _kernel(rows, landmarks)
                matrix += kernel.T @ kernel
                right += kernel.T @ wanted
        weights = torch.cholesky_solve(right, torch.linalg.cholesky(matrix))
        return cls(landmarks, torch.cat([weights, bias]), members)


def _kernel(rows: Tensor, landmarks: Tensor) -> Tensor:
    """Features have unit variance, so this is scikit-learn's default width."""
    return torch.cdist(rows.double(), landmarks.double()).square_().div_(-rows.shape[1]).exp_()
