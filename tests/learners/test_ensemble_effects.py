"""The textbook's effects, each over many samples of 150 points."""

import numpy as np

import hornbeam as hb
from hornbeam import datasets

SEEDS = range(20)


def samples(make, **options):
    for seed in SEEDS:
        yield make(random_state=seed, **options), make(2000, random_state=1000 + seed, **options)


def test_a_forest_beats_a_tree_on_noisy_labels_and_its_out_of_bag_score_tracks_the_test():
    gains, differences = [], []
    for (X, y, _), (new, noisy, truth) in samples(datasets.circle, label_noise=0.1):
        forest = hb.RandomForestClassifier(100, max_features=1, oob_score=True).fit(X, y)
        gains.append(
            forest.score(new, truth) - hb.DecisionTreeClassifier().fit(X, y).score(new, truth)
        )
        differences.append(
            forest.oob_curve_ - [np.mean(stage == noisy) for stage in forest.staged_predict(new)]
        )
    assert np.mean(gains) > 0.03
    assert np.abs(np.mean(differences, axis=0)[14:]).max() < 0.025


def test_a_few_boosted_stumps_classify_a_clean_circle():
    needed, stump = [], hb.DecisionTreeClassifier(criterion="misclassification", max_depth=1)
    for (X, y, _), _ in samples(datasets.circle):
        scores = list(hb.AdaBoostClassifier(stump, n_estimators=300).fit(X, y).staged_score(X, y))
        needed.append(scores.index(1) + 1)
    assert min(needed) <= 16
    assert np.median(needed) < 50


def test_stumps_cannot_learn_xor_and_depth_two_can():
    by_stumps, by_pairs = [], []
    for (X, y, _), (new, truth, _) in samples(datasets.xor):
        stumps = hb.AdaBoostClassifier(n_estimators=200).fit(X, y)
        by_stumps.append([np.mean(stage == truth) for stage in stumps.staged_predict(new)])
        by_pairs.append(
            hb.AdaBoostClassifier(hb.DecisionTreeClassifier(max_depth=2))
            .fit(X, y)
            .score(new, truth)
        )
    assert np.mean(by_stumps, axis=0).max() < 0.6
    assert np.mean(by_pairs) > 0.95


def test_flipped_labels_take_over_adaboosts_weight_and_a_forest_suffers_less():
    fractions, leads = [], []
    for sample, (new, _, truth) in samples(datasets.moons, label_noise=0.1):
        boosted = hb.AdaBoostClassifier(
            hb.DecisionTreeClassifier(max_depth=2), n_estimators=200
        ).fit(sample.X, sample.y)
        fractions.append(
            max(
                weights[sample.flipped].sum()
                for weights in boosted.staged_sample_weights(sample.X, sample.y)
            )
        )
        leads.append(
            hb.RandomForestClassifier().fit(sample.X, sample.y).score(new, truth)
            - boosted.score(new, truth)
        )
    assert np.mean(fractions) > 0.4
    assert np.mean(leads) > 0.01


def test_a_small_learning_rate_is_best_later_and_lower():
    curves = {1.0: [], 0.1: []}
    for (X, y, _), (new, noisy, _) in samples(datasets.noisy_curve):
        for rate, losses in curves.items():
            model = hb.GradientBoostingRegressor(
                method="gradient", n_estimators=400, max_depth=1, learning_rate=rate
            ).fit(X, y)
            losses.append([np.mean((stage - noisy) ** 2) for stage in model.staged_predict(new)])
    fast, slow = (np.mean(losses, axis=0) for losses in curves.values())
    assert fast.argmin() < 40 < slow.argmin()
    assert slow.min() < fast.min() < 0.97 * fast[-1]
