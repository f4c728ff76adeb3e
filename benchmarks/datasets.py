"""The folder given to --data holds:

adbench/NAME.npz           github.com/Minqi824/ADBench, adbench/datasets/Classical, with the
                           number dropped from each file's name (Han, Hu, Huang, Jiang and Zhao)
libsvm/NAME.bz2            a9a, letter.scale, letter.scale.t and sector.scale from the LIBSVM
                           data collection, csie.ntu.edu.tw/~cjlin/libsvmtools/datasets (Chang
                           and Lin)
classification/            ijcnn1.mat (X and y) from the same collection, and MNIST's two t10k
                           files (LeCun, Cortes and Burges)
tennessee-eastman/         d00.dat, d00_te.dat and d01_te.dat to d21_te.dat from github.com/
                           camaramm/tennessee-eastman-profBraatz (Downs and Vogel; Russell,
                           Chiang and Braatz), or tep.npz with train, normal, faults and names
sensors/skab/              the folders valve1, valve2, other and anomaly-free from github.com/
                           waico/SKAB (Katser and Kozitsin)
sensors/batadal/           dataset03.csv, dataset04.csv and test_dataset.csv of BATADAL (Taormina
                           and others)
sensors/train_FD001.txt    NASA's C-MAPSS (Saxena and Goebel)
sensors/AirQualityUCI.csv  UCI's Air Quality (De Vito and others)
logs/SET/NAME.csv          sensor logs with a column label (train, normal, fault or unjudged),
                           and perhaps time and group. The sets are asd (github.com/zhhlee/
                           InterFusion; Li and others), msl (NASA; Hundman and others), gecco
                           (the GECCO challenge; TH Koeln), hvac (Lawrence Berkeley National
                           Laboratory), nab (github.com/numenta/NAB), batches (github.com/
                           kgdunn/process-improve) and wind (a turbine's SCADA year, model-
                           labelled: a fault is under half the rated curve in over 5 m/s)

The files under sensors/ and logs/ may be gzipped.
"""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import StandardScaler

SHAPES = {
    "magic.gamma": (19_020, 10),
    "shuttle": (49_097, 9),
    "campaign": (41_188, 62),
    "a9a": (32_560, 122),
    "cardio": (1831, 21),
    "mnist": (7603, 100),
    "InternetAds": (1966, 1555),
    "sector.scale": (6412, 55_197),
    "cover": (286_048, 10),
    "ijcnn1": (49_990, 22),
    "MNIST digits": (10_000, 784),
    "letter.scale": (15_000, 16),
    "letter.scale.t": (5000, 16),
}
NOVELTY_SETS = [
    *("Ionosphere", "PageBlocks", "Pima", "WDBC", "annthyroid", "breastw", "campaign", "cardio"),
    *("cover", "fault", "glass", "letter", "magic.gamma", "mammography", "mnist", "optdigits"),
    *("satellite", "shuttle", "vowels", "wine", "yeast"),
]
ENLARGED = "normal", "shuttle", "cover", "fault"


def generated(n_rows, n_features, n_classes=2, seed=0):
    """Overlapping correlated clusters of unit variance, with each cluster in one class."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    n_clusters = max(8, n_classes)
    mixing = shape.normal(size=(min(n_features, 20), n_features)) / min(n_features, 20) ** 0.5
    cluster = rng.integers(n_clusters, size=n_rows)
    centres = shape.normal(size=(n_clusters, len(mixing)))
    X = (0.7 * centres[cluster] + 0.7 * rng.normal(size=(n_rows, len(mixing)))) @ mixing
    return X, cluster % n_classes


@dataclass
class Source:
    folder: Path | None
    earlier_commit: str | None = None

    def raw(self, name):
        if self.folder is None:
            return self._stand_in(name)
        if name in NOVELTY_SETS or name == "InternetAds":
            with np.load(self.folder / "adbench" / f"{name}.npz") as file:
                return file["X"].astype(float), file["y"].astype(int)
        if name == "ijcnn1":
            file = loadmat(self.folder / "classification" / "ijcnn1.mat")
            return sparse.csr_array(file["X"]).toarray(), file["y"].ravel().astype(int)
        if name == "MNIST digits":
            images, labels = (
                gzip.decompress(
                    (self.folder / "classification" / f"t10k-{part}-ubyte.gz").read_bytes()
                )
                for part in ("images-idx3", "labels-idx1")
            )
            pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
            return pixels / 255, np.frombuffer(labels, np.uint8, offset=8)
        X, y = load_svmlight_file(str(self.folder / "libsvm" / f"{name}.bz2"))
        if name == "sector.scale":  # LIBSVM takes 32-bit indices alone
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
            return X, y.astype(int)
        return X.toarray(), y.astype(int)

    def _stand_in(self, name):
        n_rows, n_features = SHAPES.get(name, (3000, 10))
        if name != "sector.scale":
            n_classes = 26 if "scale" in name else 10 if name == "MNIST digits" else 2
            return generated(n_rows, n_features, n_classes, seed=len(name))
        rng = np.random.default_rng(0)
        X = sparse.random(n_rows, n_features, 0.003, "csr", random_state=rng)
        return X, (X @ rng.normal(size=(n_features, 105))).argmax(axis=1)

    def prepared(self, name, n_rows=None):
        """Shuffled, standardised rows, their labels, and gamma = 1 / summed column variances."""
        X, y = self.raw(name)
        order = np.random.default_rng(0).permutation(len(y))[:n_rows]
        X, y = X[order], y[order] % 2 if name == "sector.scale" else y[order]
        if name not in ("a9a", "sector.scale"):
            X = StandardScaler().fit_transform(X)
        return X, y, 1 / StandardScaler(with_mean=False).fit(X).var_.sum()

    def enlarged(self, name, n_rows):
        """Standardised rows of a set, drawn again with noise of 0.05; or three normal columns."""
        rng = np.random.default_rng(0)
        if name == "normal":
            return rng.normal(size=(n_rows, 3))
        X = rng.choice(self.prepared(name)[0], n_rows)
        return X + 0.05 * rng.normal(size=X.shape)

    def novelty(self, name):
        """Normal rows to train on, unseen normal rows, and anomalies, standardised on the first."""
        (X, y), rng = self.raw(name), np.random.default_rng(0)
        normal, anomalies = rng.permutation(X[y == 0]), rng.permutation(X[y == 1])[:500]
        n_train = min(len(normal) // 2, 1500)
        parts = normal[:n_train], normal[n_train : n_train + 2000], anomalies
        return map(StandardScaler().fit(parts[0]).transform, parts)
