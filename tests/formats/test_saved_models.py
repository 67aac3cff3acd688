import numpy as np
import pytest
from sklearn.base import clone

import hornbeam as hb
from hornbeam.core.routing import CATEGORY_LIST, CATEGORY_SET, THRESHOLD
from hornbeam.data.kinds.registry import COLUMN_KINDS, LEARNED_KINDS
from hornbeam.estimators.loading import open_for_prediction
from tests import saved


@pytest.mark.parametrize("name", saved.NAMES)
def test_a_file_of_an_earlier_version_answers_as_it_did(name, tmp_path):
    model = hb.load(saved.FOLDER / f"{name}.hb")
    clone(model).set_params(**model.get_params(deep=False))
    model.save(tmp_path / "again.hb")
    for found in map(saved.answers, (model, hb.load(tmp_path / "again.hb"))):
        for method, expected in saved.recorded(name).items():
            if np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(found[method], expected, 1e-12, 1e-12, err_msg=method)
            else:
                assert found[method] == expected, method


@pytest.mark.parametrize("name", saved.NAMES)
def test_a_bare_model_answers_as_its_estimator_does(name):
    path = saved.FOLDER / f"{name}.hb"
    found, expected = (saved.answers(load(path)) for load in (open_for_prediction, hb.load))
    for method in found.keys() & expected.keys() | {"predict"}:
        np.testing.assert_equal(found[method], expected[method], method)


def test_the_files_split_on_every_kind_of_feature_in_every_form():
    kinds, forms = set(), set()
    for name in saved.NAMES:
        model = hb.load(saved.FOLDER / f"{name}.hb").model_
        schema, splits = model.schema, model.nodes[model.nodes["feature"] >= 0]
        described = schema.kinds | dict(
            enumerate([*schema.derived, *schema.learned], schema.n_columns)
        )
        kinds |= {type(described.get(feature)) for feature in splits["feature"].tolist()}
        forms |= set(splits["form"].tolist())
    assert kinds == {*COLUMN_KINDS.values(), *LEARNED_KINDS.values(), tuple, type(None)}
    assert forms == {THRESHOLD, CATEGORY_SET, CATEGORY_LIST}
