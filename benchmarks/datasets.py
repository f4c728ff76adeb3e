"""The folder given to --data holds:

adbench/NAME.npz           github.com/Minqi824/ADBench, adbench/datasets/Classical, with the
                           number dropped from each file's name (Han, Hu, Huang, Jiang and Zhao)
embeddings/NAME.npz        from the same repository's CV_by_ResNet18 and NLP_by_BERT: 20news_3,
                           CIFAR10_0, SVHN_0, and MVTec-AD's bottle, cable, capsule, hazelnut,
                           pill, screw and tile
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
machines/gas_turbine.csv   UCI's Gas Turbine CO and NOx Emission (Kaya, Tufekci and Uzun):
                           two years, with a column year
machines/solar.csv         NREL's time, ac_power, ghi and temp_air, from
                           github.com/pvlib/pvanalytics

The files under sensors/, logs/ and machines/ may be gzipped.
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
N_CLASSES = {"letter.scale": 26, "letter.scale.t": 26, "MNIST digits": 10, "sector.scale": 105}
NOVELTY_SETS = [
    *("Ionosphere", "PageBlocks", "Pima", "WDBC", "annthyroid", "breastw", "campaign", "cardio"),
    *("cover", "fault", "glass", "letter", "magic.gamma", "mammography", "mnist", "optdigits"),
    *("satellite", "shuttle", "vowels", "wine", "yeast"),
]
ENLARGED = "normal", "shuttle", "cover", "fault"


def generated(n_rows, n_features, n_classes=2, seed=0):
    """Overlapping correlated clusters of unit variance, with each cluster in one class."""
    layout_rng = np.random.default_rng(0)  # so that every seed draws from the same clusters
    rng = np.random.default_rng(seed + 1)
    n_clusters = max(8, n_classes)
    n_factors = min(n_features, 20)
    mixing = layout_rng.normal(size=(n_factors, n_features)) / n_factors**0.5
    centres = layout_rng.normal(size=(n_clusters, n_factors))
    cluster = rng.integers(n_clusters, size=n_rows)
    factors = 0.7 * centres[cluster] + 0.7 * rng.normal(size=(n_rows, n_factors))
    X = factors @ mixing
    return X, cluster % n_classes


def novelty_split(X, y):
    """Normal rows to train on, unseen normal rows, and anomalies."""
    rng = np.random.default_rng(0)
    normal = rng.permutation(X[y == 0])
    anomalies = rng.permutation(X[y == 1])[:500]
    n_train = min(len(normal) // 2, 1500)
    return normal[:n_train], normal[n_train : n_train + 2000], anomalies


@dataclass
class Source:
    """The public sets in a folder. Without one, generated rows of the same shapes stand in."""

    folder: Path | None
    earlier_commit: str | None = None

    def raw(self, name):
        """A set's rows and labels, as they are published."""
        if self.folder is None:
            return self._stand_in(name)
        if name in NOVELTY_SETS or name == "InternetAds":
            with np.load(self.folder / "adbench" / f"{name}.npz") as file:
                return file["X"].astype(float), file["y"].astype(int)
        if name == "ijcnn1":
            file = loadmat(self.folder / "classification" / "ijcnn1.mat")
            return sparse.csr_array(file["X"]).toarray(), file["y"].ravel().astype(int)
        if name == "MNIST digits":
            return self._mnist_digits()
        X, y = load_svmlight_file(str(self.folder / "libsvm" / f"{name}.bz2"))
        if name == "sector.scale":  # LIBSVM takes 32-bit indices alone
            X.indices = X.indices.astype(np.int32)
            X.indptr = X.indptr.astype(np.int32)
            return X, y.astype(int)
        return X.toarray(), y.astype(int)

    def _mnist_digits(self):
        folder = self.folder / "classification"
        images = gzip.decompress((folder / "t10k-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / "t10k-labels-idx1-ubyte.gz").read_bytes())
        # The offsets skip each file's header.
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
        return pixels / 255, np.frombuffer(labels, np.uint8, offset=8)

    def _stand_in(self, name):
        n_rows, n_features = SHAPES.get(name, (3000, 10))
        n_classes = N_CLASSES.get(name, 2)
        if name != "sector.scale":
            return generated(n_rows, n_features, n_classes, seed=len(name))
        rng = np.random.default_rng(0)
        X = sparse.random(n_rows, n_features, 0.003, "csr", random_state=rng)
        return X, (X @ rng.normal(size=(n_features, n_classes))).argmax(axis=1)

    def prepared(self, name, n_rows=None):
        """Shuffled, standardised rows, their labels, and gamma = 1 / summed column variances."""
        X, y = self.raw(name)
        order = np.random.default_rng(0).permutation(len(y))[:n_rows]
        X = X[order]
        y = y[order]
        if name == "sector.scale":
            y = y % 2  # two classes, like the other sets
        if name not in ("a9a", "sector.scale"):
            X = StandardScaler().fit_transform(X)
        variances = StandardScaler(with_mean=False).fit(X).var_  # of sparse rows too
        return X, y, 1 / variances.sum()

    def enlarged(self, name, n_rows):
        """Standardised rows of a set, drawn again with noise of 0.05; or three normal columns."""
        rng = np.random.default_rng(0)
        if name == "normal":
            return rng.normal(size=(n_rows, 3))
        X = rng.choice(self.prepared(name)[0], n_rows)
        return X + 0.05 * rng.normal(size=X.shape)

    def novelty(self, name):
        """Normal rows to train on, unseen normal rows, and anomalies, standardised on the first."""
        train, unseen, anomalies = novelty_split(*self.raw(name))
        scaler = StandardScaler().fit(train)
        return map(scaler.transform, (train, unseen, anomalies))
