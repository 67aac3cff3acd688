"""Survival statistics from their definitions."""

import itertools

import numpy as np


def kaplan_meier(times, events, weights, at):
    survival = 1.0
    for time in np.unique(times[events & (times <= at)]):
        survival *= 1 - weights[events & (times == time)].sum() / weights[times >= time].sum()
    return survival


def concordance(times, events, weights, risks):
    right = total = 0.0
    for first, second in itertools.permutations(range(len(times)), 2):
        is_outlasted = times[first] < times[second]
        is_outlasted |= times[first] == times[second] and not events[second]
        if events[first] and is_outlasted:
            weight = weights[first] * weights[second]
            total += weight
            right += weight * (np.sign(risks[first] - risks[second]) + 1) / 2
    return right / total if total else np.nan


def efron_log_likelihood(times, events, risks):
    total, ratios = risks[events].sum(), np.exp(risks)
    for time in np.unique(times[events]):
        tied = ratios[events & (times == time)]
        for gone in range(len(tied)):
            total -= np.log(ratios[times >= time].sum() - gone / len(tied) * tied.sum())
    return total


def log_logistic_log_likelihood(times, events, risks, scale):
    z = (np.log(times) + risks) / scale
    return np.where(events, z - np.log(scale) - 2 * np.logaddexp(0, z), -np.logaddexp(0, z)).sum()


def log_rank(times, events, goes_left):
    """Peto's approximation: the sum over the sides of (observed − expected)² / expected."""
    statistic = 0.0
    for side in goes_left, ~goes_left:
        expected = sum(
            (times[side] >= time).sum() / (times >= time).sum() for time in times[events]
        )
        statistic += (events[side].sum() - expected) ** 2 / expected
    return statistic


def slopes(function, point, step=1e-5):
    moves = np.eye(len(point)) * step
    return np.array([function(point + move) - function(point - move) for move in moves]) / (
        2 * step
    )
