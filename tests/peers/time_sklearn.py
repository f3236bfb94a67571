"""Fits one method to the benchmark's table with scikit-learn, and prints its time and accuracy.

scikit-learn has no band selectors, so they are implemented here with its estimators and NumPy,
using the same parameters as seedsort.
"""

import json
import sys
import time
import warnings

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

warnings.simplefilter("ignore")
name, training_count = sys.argv[1], int(sys.argv[2])
table = np.loadtxt("table.csv", delimiter=",")
labels, x = table[:, 0].astype(int), np.ascontiguousarray(table[:, 1:])
x, test_x, labels, test_labels = (
    x[:training_count],
    x[training_count:],
    labels[:training_count],
    labels[training_count:],
)
y = np.eye(labels.max() + 1)[labels]
band_count, selection_size, rng = x.shape[1], 20, np.random.default_rng(0)


def select_cars():
    remaining_bands = np.arange(band_count)
    for run in range(1, 51):
        rows = rng.permutation(training_count)[training_count // 5 :]
        pls = PLSRegression(10, scale=False).fit(x[np.ix_(rows, remaining_bands)], y[rows])
        weights = np.linalg.norm(pls.coef_, axis=0)
        order = np.argsort(-weights)[
            : max(selection_size, round(band_count * (selection_size / band_count) ** (run / 50)))
        ]
        is_sampled = np.isin(
            order, rng.choice(order, band_count, p=weights[order] / weights[order].sum())
        )
        remaining_bands = remaining_bands[
            np.r_[order[is_sampled], order[~is_sampled]][: max(selection_size, is_sampled.sum())]
        ]
    return remaining_bands


def select_spa():
    """Runs SPA on the Gram matrix, which is much faster than projecting every row."""
    centred = x - x.mean(0)
    gram, covariance = centred.T @ centred, centred.T @ y

    def project_bands(gram, steps, select_band, covariance):
        residual_variance, factor, selected_bands, total = (
            np.diag(gram).copy(),
            np.zeros((steps, len(gram))),
            [],
            0,
        )
        for step in range(steps):
            band = select_band(step, np.maximum(residual_variance, 1e-12), covariance)
            factor[step] = (gram[band] - factor[:step, band] @ factor[:step]) / np.sqrt(
                residual_variance[band]
            )
            response = covariance[band] / np.sqrt(residual_variance[band])
            covariance = covariance - np.outer(factor[step], response)
            residual_variance, total = (
                residual_variance - factor[step] ** 2,
                total + response @ response,
            )
            selected_bands.append(band)
        return total, np.array(selected_bands)

    def evaluate_start(start):
        def select_max_norm(step, residual_variance, _):
            return residual_variance.argmax() if step else start

        def select_max_gain(_, residual_variance, covariance):
            return ((covariance**2).sum(1) / residual_variance).argmax()

        _, chain = project_bands(gram, 64, select_max_norm, covariance)
        gain, selected_indices = project_bands(
            gram[np.ix_(chain, chain)], selection_size, select_max_gain, covariance[chain]
        )
        return gain, chain[selected_indices].tolist()

    return max(map(evaluate_start, np.argsort(-(covariance**2).sum(1) / np.diag(gram))[:8]))[1]


def select_ga():
    folds = np.array_split(rng.permutation(training_count), 3)
    splits = [(np.setdiff1d(np.arange(training_count), fold), fold) for fold in folds]

    def evaluate_subset(subset):
        x_subset = x[:, subset]
        fits = ((LinearRegression().fit(x_subset[a], y[a]), b) for a, b in splits)
        return sum(((fit.predict(x_subset[b]) - y[b]) ** 2).sum() for fit, b in fits), list(subset)

    def create_offspring(population):
        first_parent, second_parent = (
            set(population[rng.integers(50, size=2).min()][1]) for _ in range(2)
        )
        genes = [
            *(first_parent & second_parent),
            *rng.permutation(list(first_parent ^ second_parent)),
        ][:selection_size]
        if (mutated_band := rng.integers(band_count)) not in genes:
            genes[rng.integers(selection_size)] = mutated_band
        return evaluate_subset(genes)

    population = sorted(
        evaluate_subset(rng.choice(band_count, selection_size, replace=False)) for _ in range(50)
    )
    for _ in range(40):
        population = sorted(population[:2] + [create_offspring(population) for _ in range(48)])
    return population[0][1]


def predict_elm():
    weights = rng.uniform(-1, 1, (band_count, 100)) * np.sqrt(3 / band_count)
    bias = rng.uniform(-1, 1, 100)

    def compute_hidden(x):
        return 1 / (1 + np.exp(-(x @ weights + bias)))

    return Ridge(1e-3).fit(compute_hidden(x), y).predict(compute_hidden(test_x)).argmax(1)


def create_runner(model):
    return lambda: model.fit(x, labels).predict(test_x)


run_method = {
    "lda": create_runner(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-4)),
    "pls-da": lambda: PLSRegression(10, scale=False).fit(x, y).predict(test_x).argmax(1),
    "logistic": create_runner(LogisticRegression(max_iter=200)),
    "naive-bayes": create_runner(GaussianNB()),
    "svm": create_runner(SVC(C=10)),
    "knn": create_runner(KNeighborsClassifier(5)),
    "elm": predict_elm,
    "decision-tree": create_runner(DecisionTreeClassifier(max_depth=24)),
    "random-forest": create_runner(RandomForestClassifier(max_depth=24)),
    "boosted-trees": create_runner(
        HistGradientBoostingClassifier(
            max_depth=3,
            max_features=0.2,
            l2_regularization=1,
            min_samples_leaf=1,
            early_stopping=False,
        )
    ),
    "spa": select_spa,
    "cars": select_cars,
    "ga": select_ga,
}[name]
durations_s = []
while len(durations_s) < 25 and sum(durations_s) < 1.5:
    start_time = time.perf_counter()
    result = run_method()
    durations_s.append(time.perf_counter() - start_time)
if name in ("spa", "cars", "ga"):
    result = LinearDiscriminantAnalysis().fit(x[:, result], labels).predict(test_x[:, result])
print(json.dumps({"seconds": min(durations_s), "accuracy": (result == test_labels).mean()}))
