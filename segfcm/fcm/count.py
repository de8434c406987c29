"""How well a number of clusters describes the samples."""

import numpy as np

from segfcm.fcm.samples import Centers, Samples


def description_length(samples: Samples, centers: Centers) -> float:
    """Nats a sample to name its cluster and then its place under that cluster's Gaussian.

    Splitting one mode costs more than it saves, and splitting two saves more than it costs, so
    unlike the partition coefficient this does not favour two clusters.
    """
    labels, data = samples.memberships(centers).argmax(axis=0), samples.data.astype(float)
    floor = np.eye(len(data)) * (0.02 * samples.spread) ** 2 / len(data)
    length = 0.0
    for k in np.unique(labels):
        shares = samples.shares[labels == k]
        if (share := shares.sum()) > 0:
            covariance = np.cov(data[:, labels == k], aweights=shares, ddof=0) + floor
            length += share * (np.linalg.slogdet(covariance)[1] / 2 - np.log(share))
    return float(length)
