"""The terms of a text in ASCII, and ridge regression on their tf-idf, written plainly."""

import re

import numpy as np


def terms(text, ngrams):
    """`ngrams` is 0 for none, 1 for those without a digit, and 2 for all."""
    words = re.findall(r"[a-z0-9](?:'?[a-z0-9])*|[!#$%&+?@]", text.lower())
    found = {("word", word) for word in words}
    found |= {("pair", *words[at : at + 2]) for at in range(len(words) - 1)}
    for word in (f" {word} " for word in words if len(word) > 1 and ngrams):
        runs = (word[at : at + n] for n in (3, 4) for at in range(len(word) - n + 1))
        found |= {("run", run) for run in runs if ngrams == 2 or not re.search(r"\d", run)}
    return found | {("whole", *words), ("length", len(words).bit_length())} if words else set()


def tf_idf(texts, ngrams):
    """Texts × the terms that at least two of them have."""
    sets = [terms(text, ngrams) for text in texts]
    known = [term for term in set().union(*sets) if sum(term in one for one in sets) >= 2]
    matrix = np.array([[term in one for term in known] for one in sets], float)
    matrix[matrix[:, [term[0] != "length" for term in known]].sum(axis=1) == 0] = 0
    matrix *= np.rint(64 * (1 + np.log((1 + len(texts)) / (1 + matrix.sum(axis=0))))) / 64
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)


def out_of_fold(matrix, y, weights, blocks, penalty):
    predicted = np.empty(len(y))
    for block in set(blocks):
        used = matrix.T * weights * (blocks != block)
        solution = np.linalg.solve(used @ matrix + penalty * np.eye(len(used)), used @ y)
        predicted[blocks == block] = matrix[blocks == block] @ solution
    return predicted
