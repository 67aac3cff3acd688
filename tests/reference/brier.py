"""The Brier score with inverse probability of censoring weights (Graf et al. 1999), row by row."""

from itertools import pairwise


def uncensored_beyond(time, times, events, weights):
    """A row whose event is at some time is no longer at risk of being censored then."""
    rows, chance = list(zip(times, events, weights, strict=True)), 1.0
    for step in sorted({own for own, event, _ in rows if own <= time and not event}):
        censored = sum(weight for own, event, weight in rows if own == step and not event)
        later = sum(weight for own, _, weight in rows if own > step)
        chance *= later / (later + censored)
    return chance


def brier_score(time, survival, times, events, weights):
    """`survival` is each row's predicted probability of lasting beyond `time`."""
    chances = {own: uncensored_beyond(own, times, events, weights) for own in {time, *times}}
    total = 0.0
    for predicted, own, event, weight in zip(survival, times, events, weights, strict=True):
        if own > time:
            total += weight * (1 - predicted) ** 2 / chances[time]
        elif event:
            total += weight * predicted**2 / chances[own]
    return total / sum(weights)


def integrated(times, scores):
    steps = pairwise(zip(times, scores, strict=True))
    area = sum((end - start) * (first + last) / 2 for (start, first), (end, last) in steps)
    return area / (times[-1] - times[0])
