"""Prints scikit-learn's and SciPy's results on t.csv, for the methods that seedsort implements."""

import json

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

cells = np.loadtxt("t.csv", str, delimiter=",", skiprows=1)
labels, oil = cells[:, 0], cells[:, 1].astype(float)
x = cells[:, 2:].astype(np.float32).astype(float)
class_names, scaler = np.unique(labels), StandardScaler().fit(x)
y, z = (labels[:, None] == class_names).astype(float), scaler.transform(x)


def compute_scores(model, x):
    """Fits `model` and returns 1 - P(`sound`), where `sound` is the last class."""
    return 1 - model.fit(x, labels).predict_proba(x)[:, -1]


def predict_pls(y):
    return PLSRegression(4, scale=False, tol=1e-20, max_iter=10_000).fit(x, y).predict(x)


def compute_kennard_stone_order():
    distances = cdist(x, x)
    order = sorted(np.unravel_index(distances.argmax(), distances.shape))
    while len(order) < len(x):
        order.append(distances[order].min(0).argmax())
    return np.array(order)


def compute_osc_weight():
    """Returns Fearn's first OSC weight: the leading eigenvector of M X'X M."""
    centred = x - x.mean(0)
    covariance = centred.T @ y[:, 1:]
    m = np.eye(x.shape[1]) - covariance @ np.linalg.pinv(covariance)
    weight = np.linalg.eigh(m @ centred.T @ centred @ m)[1][:, -1]
    return weight * np.sign(weight[np.abs(weight).argmax()])


lda = LinearDiscriminantAnalysis(solver="lsqr").fit(x, labels)
predictions, probabilities = lda.predict(x), lda.predict_proba(x)
expected = {
    "scores": {
        "lda:0": 1 - probabilities[:, -1],
        "lda:0.2": compute_scores(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2), x),
        "naive-bayes": compute_scores(GaussianNB(), x),
        "logistic:1": compute_scores(LogisticRegression(tol=1e-10, max_iter=10_000), z),
        "knn:5": compute_scores(KNeighborsClassifier(5), z),
        "decision-tree:2": compute_scores(DecisionTreeClassifier(max_depth=2), x),
    },
    "classes": {
        "lda:0": LinearDiscriminantAnalysis().fit(x, labels).predict(x),
        "pls-da:4": class_names[predict_pls(y).argmax(1)],
        "svm:1:1": SVC().fit(z, labels).predict(z),
    },
    "pls:4": predict_pls(oil),
    "pca": PCA(5).fit(x).components_.ravel(),
    "osc": compute_osc_weight(),
    "mean": scaler.mean_,
    "std": scaler.scale_,
    "kennard_stone": compute_kennard_stone_order(),
    "metrics": {
        "accuracy": metrics.accuracy_score(labels, predictions),
        "average_accuracy": metrics.balanced_accuracy_score(labels, predictions),
        "kappa": metrics.cohen_kappa_score(labels, predictions),
        "precision": metrics.precision_score(labels, predictions, average="macro"),
        "recall": metrics.recall_score(labels, predictions, average="macro"),
        "f1": metrics.f1_score(labels, predictions, average="macro"),
        "map": metrics.average_precision_score(y, probabilities),
    },
    "confusion": metrics.confusion_matrix(labels, predictions),
    "r2": metrics.r2_score(oil, predict_pls(oil)),
}
print(json.dumps(expected, default=lambda array: array.tolist()))
