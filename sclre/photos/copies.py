"""Near copies: photos of which one, warped and perhaps mirrored, lies on the other.

Keypoints propose the pairs and the warp, and the pixels decide. No pretrained weights are needed,
so every recipe gets the same split.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from sclre.photos.memo import Measure

_SIDE, _SMALL, _KEYPOINTS = 160, 64, 80
SIGNATURE = np.dtype(
    [
        ("count", "<i4"),
        ("points", "<f4", (_KEYPOINTS, 2)),  # in the thumbnail
        ("descriptors", "u1", (_KEYPOINTS, 128)),
        ("thumbnail", "u1", (_SMALL, _SMALL)),
    ]
)
# Likeness is the correlation of two thumbnails' detail. Unrelated photos can reach the lower level
# through a watermark, so it counts only within a class and where keypoints agree.
LIKELY, SURE = 0.4, 0.7
_MIN_OVERLAP = 0.3
_CANDIDATES = 6  # for each photo
_LARGEST_SHARE = 0.1  # of the photos; a larger family is a common background, not one photo
_MIRROR = np.array([[-1.0, 0, _SMALL - 1], [0, 1, 0], [0, 0, 1]])

Links = dict[tuple[int, int], float]  # the likeness of each pair of near copies


def _signature(image: Image.Image) -> np.ndarray:
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
    keypoints, descriptors = cv2.SIFT.create(_KEYPOINTS, 3, 0.01).detectAndCompute(grey, None)
    found, count = np.zeros((), SIGNATURE), min(len(keypoints), _KEYPOINTS)
    found["thumbnail"] = cv2.resize(grey, (_SMALL, _SMALL), interpolation=cv2.INTER_AREA)
    if count:
        points = np.array([keypoint.pt for keypoint in keypoints[:count]])
        found["count"], found["points"][:count] = count, (points + 0.5) * _SMALL / _SIDE - 0.5
        found["descriptors"][:count] = descriptors[:count]
    return found


MEASURE = Measure("signature 1", _signature)


def find_links(signatures: np.ndarray, known: int = 0) -> Links:
    """Pairs among the first `known` photos are not looked for."""
    details = np.stack([_detail(thumbnail) for thumbnail in signatures["thumbnail"]])
    links: Links = {}
    for i, j, mirrored, by_keypoints in _candidates(signatures, details, known):
        if links.get(pair := (min(i, j), max(i, j)), 0) < SURE:
            warp = _warp(signatures[i], signatures[j], mirrored) if by_keypoints else None
            if not by_keypoints:
                warp = _MIRROR if mirrored else np.eye(3)
            likeness = 0 if warp is None else _likeness(details[i], details[j], warp)
            if likeness >= max(links.get(pair, 0), LIKELY if by_keypoints else SURE):
                links[pair] = round(likeness, 3)
    return links


def families(count: int, links: Links) -> tuple[np.ndarray, float]:
    """A number for each photo, shared by all that a chain of links joins; and the likeness used."""
    pairs, likeness = np.array(list(links), int).reshape(-1, 2), np.array(list(links.values()))
    for least in (LIKELY, 0.55, SURE, 0.8, 0.9, 0.95, 0.98):
        kept = pairs[likeness >= least].T
        graph = sparse.coo_array((np.ones(kept.shape[1]), tuple(kept)), (count, count))
        family = connected_components(graph, directed=False)[1]
        if np.bincount(family).max() <= max(30, _LARGEST_SHARE * count):
            break
    return family, least


def _candidates(
    signatures: np.ndarray, details: np.ndarray, known: int
) -> Iterator[tuple[int, int, bool, bool]]:
    """Photos with like thumbnails, which covers those without keypoints; then like keypoints."""
    count = len(signatures)
    coarse = details.reshape(count, 8, _SMALL // 8, 8, -1).mean((2, 4))
    nearest = NearestNeighbors(n_neighbors=min(3, count), metric="cosine").fit(
        coarse.reshape(count, -1)
    )
    for mirrored, queries in enumerate((coarse, coarse[..., ::-1])):
        for i, others in enumerate(
            nearest.kneighbors(queries[known:].reshape(count - known, -1))[1], known
        ):
            yield from ((i, int(j), bool(mirrored), False) for j in others if j != i)
    votes = _votes(signatures, known)
    for i in range(known, count):
        row = votes[[i]]
        for rank in np.argsort(-row.data, kind="stable")[:_CANDIDATES]:
            mirrored, j = divmod(int(row.indices[rank]), count)
            if row.data[rank] >= 3:
                yield i, j, bool(mirrored), True


def _votes(signatures: np.ndarray, known: int) -> sparse.csr_array:
    """For each photo, how many keypoints have a neighbour in each other, then in each mirrored."""
    count, used = len(signatures), np.arange(_KEYPOINTS) < signatures["count"][:, None]
    owner, descriptors = used.nonzero()[0], signatures["descriptors"][used]
    asking = owner >= known
    if len(owner) < 8 or not asking.any():
        return sparse.csr_array((count, 2 * count))
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(stored := _pooled(descriptors), {"algorithm": 1, "trees": 2})
    rows, columns = [], []
    both = stored[asking], _pooled(_mirrored(descriptors[asking]))
    with ThreadPoolExecutor() as pool:
        found = pool.map(
            lambda queries: index.knnSearch(queries, 4, params={"checks": 24})[0], both
        )
    for mirrored, others in enumerate(owner[nearest.astype(int)] for nearest in found):
        own = np.broadcast_to(owner[asking, None], others.shape)
        rows.append(own[own != others])
        columns.append(others[own != others] + mirrored * count)
    places = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.ones(len(places[0])), places), (count, 2 * count))


def _pooled(descriptors: np.ndarray) -> np.ndarray:
    """The lowest frequencies of each descriptor's root: a k-d tree is better in few dimensions."""
    grid = np.sqrt(descriptors.reshape(-1, 16, 8), dtype=np.float32)
    waves = np.cos(np.pi / 4 * np.outer(np.arange(4), np.arange(4) + 0.5))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    lowest = np.kron(waves, waves)[[0, 1, 4, 5, 2, 8]].astype(np.float32)
    return (lowest @ grid).reshape(len(grid), -1)


def _mirrored(descriptors: np.ndarray) -> np.ndarray:
    """What SIFT would have found in the mirror image."""
    return descriptors.reshape(-1, 4, 4, 8)[:, ::-1, :, -np.arange(8)].reshape(-1, 128)


def _warp(first: np.void, second: np.void, mirrored: bool) -> np.ndarray | None:
    """From the first thumbnail to the second, if enough keypoints agree on one."""
    a, b = (one["descriptors"][: one["count"]] for one in (first, second))
    a, b = (
        np.sqrt(d / d.sum(1, keepdims=True).clip(1), dtype=np.float32)
        for d in (_mirrored(a) if mirrored else a, b)
    )
    alike = a @ b.T
    best = alike.argmax(1)
    mutual = np.flatnonzero((alike.argmax(0)[best] == np.arange(len(a))) & (alike.max(1) > 0.88))
    if len(mutual) < 5:
        return None
    source, target = first["points"][mutual], second["points"][best[mutual]]
    affine, agree = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2, maxIters=200)
    if affine is None or agree.sum() < 5 or not 1 / 6 < abs(np.linalg.det(affine[:, :2])) < 6:
        return None
    inliers = agree.ravel() > 0
    if inliers.sum() >= 10:  # enough to fit the perspective too
        warp = cv2.findHomography(source, target, cv2.RANSAC, 1.5, maxIters=50)[0]
        if warp is not None:
            return warp
    return np.vstack([affine, [0, 0, 1]])


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """Edges and texture, without the lighting; capped, so that one hard border cannot decide."""
    grey = thumbnail.astype(np.float32)
    return np.tanh((cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2.5)) / 6)


def _likeness(first: np.ndarray, second: np.ndarray, warp: np.ndarray) -> float:
    moved = cv2.warpPerspective(first, warp, second.shape, borderValue=(np.nan,))
    overlap = np.isfinite(moved)
    if overlap.mean() < _MIN_OVERLAP:
        return 0.0
    a, b = moved[overlap], second[overlap]
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-3))
