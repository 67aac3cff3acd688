"""Texts are split into the documented terms, and the regressions on them are ridge regressions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hornbeam.data.algebra import principal_axes
from hornbeam.data.text import vocabulary
from hornbeam.data.text.ridge import N_BLOCKS, Ridge, RidgeInput
from hornbeam.data.text.terms import MAX_CHARACTERS, split_texts
from hornbeam.data.text.vocabulary import Vocabulary
from tests.reference import text as reference


def hashes(text, ngrams=0):
    (terms,) = split_texts([text], ngrams)
    return set(terms.found["hash"].tolist())


@given(st.lists(st.text("abAB1 ,!'\n", max_size=14), min_size=2, max_size=2), st.integers(0, 2))
def test_two_texts_share_the_terms_that_the_reference_finds(texts, ngrams):
    found, expected = (
        [split(text, ngrams) for text in texts] for split in (hashes, reference.terms)
    )
    assert len(found[0]) == len(expected[0])
    assert len(found[0] & found[1]) == len(expected[0] & expected[1])


@given(st.lists(st.text(st.characters(), max_size=20), min_size=1), st.integers(0, 2))
def test_a_text_has_the_same_terms_alone_as_among_others(texts, ngrams):
    (terms,) = split_texts(texts, ngrams)
    parts = np.split(terms.found["hash"], terms.bounds[1:-1])
    assert [set(part.tolist()) for part in parts] == [hashes(text, ngrams) for text in texts]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Straße", "STRASSE"),
        ("café", "cafe\u0301"),
        ("\uff21\uff22 1", "ab,1"),
        ("Да, ok", " дА ok."),
    ],
)
def test_case_punctuation_and_encoding_make_no_difference(first, second):
    assert hashes(first, 2) == hashes(second, 2)


@pytest.mark.parametrize(
    ("text", "word"), [("这个很好吃", "好"), ("とても良い", "良"), ("ok👍👍", "👍")]
)
def test_a_script_without_spaces_has_a_word_for_each_character(text, word):
    assert hashes(text) & hashes(word)


def test_the_end_of_a_huge_text_is_not_read():
    start = "a few words " * MAX_CHARACTERS
    assert hashes(start + "more" * 250_000) == hashes(start)


def test_a_vocabulary_keeps_only_its_commonest_terms(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_TERMS", 2)
    texts = [f"usual rare{number // 2}" for number in range(50)]
    known, _ = Vocabulary.fit(texts, np.ones(50), 0)
    assert set(known.hashes.tolist()) == hashes("usual a") & hashes("usual b")


@pytest.mark.parametrize("ngrams", range(3))
def test_out_of_fold_scores_are_those_of_exact_ridge_regressions(ngrams):
    rng = np.random.default_rng(ngrams)
    words = ["red", "reddish", "blue", "x12", "x13", "not", "big"]
    cells = [" ".join(rng.choice(words, rng.integers(4))) for _ in range(150)]
    texts, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    known, matrix = Vocabulary.fit(texts.tolist(), counts, ngrams)
    y, weights, blocks = rng.normal(size=150), rng.random(150), rng.integers(N_BLOCKS, size=150)
    groups = np.arange(150) % 3
    inputs = [RidgeInput(matrix, codes, known.rarities), RidgeInput.one_hot(groups, 0.5)]
    found = Ridge(inputs).fit(y * weights, weights, blocks, 2.0, n_steps=60)
    design = np.hstack([reference.tf_idf(cells, ngrams), 0.5 * np.eye(3)[groups]])
    expected = reference.out_of_fold(design, y, weights, blocks, 2.0)
    assert_allclose(sum(found.out_of_fold), expected, atol=1e-4)


def test_principal_axes_are_the_leading_eigenvectors():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    axes = np.array(principal_axes(basis * [16, 8, 4, 0, 0] @ basis.T, 5))
    assert_allclose(
        np.abs(axes @ basis) / np.linalg.norm(axes, axis=1)[:, None], np.eye(3, 5), atol=1e-6
    )
