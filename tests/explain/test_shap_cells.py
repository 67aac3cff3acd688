import numpy as np
import pytest

from hornbeam.explain.shap_cells import shap_cells


def test_categories_of_digits_fail_the_conversion_by_which_a_beeswarm_colours():
    data, _ = shap_cells([np.array(["12", "85"], object), np.arange(2)])
    assert data[:, 0].tolist() == ["12", "85"]
    with pytest.raises(ValueError, match=r"category|sequence"):
        np.array(data[:, 0], np.float64)
