"""The Qini curve of given scores, one threshold at a time, and its area, one pair at a time."""


def curve(predicted, scores, weights):
    """(fraction treated, gain) for no row, and then for each distinct prediction or more."""
    rows, total, points = list(zip(predicted, scores, weights, strict=True)), sum(weights), [(0, 0)]
    for threshold in sorted(set(predicted), reverse=True):
        treated = [(score, weight) for own, score, weight in rows if own >= threshold]
        fraction = sum(weight for _, weight in treated) / total
        points.append((fraction, sum(score * weight for score, weight in treated) / total))
    return points


def coefficient(predicted, scores, weights):
    """Half of the mean, over all ordered pairs, of the score that the right order gains."""
    rows = list(zip(predicted, scores, weights, strict=True))
    gained = sum(
        (score - other_score) * weight * other_weight
        for own, score, weight in rows
        for other, other_score, other_weight in rows
        if own > other
    )
    return gained / sum(weights) ** 2 / 2
