"""Save, log, load and serve models with MLflow. See docs/integrations.md.

An MLflow model holds the model file and no pickle. It has the flavours `hornbeam` and `pyfunc`.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from importlib import metadata as installed
from pathlib import Path
from typing import Any

from hornbeam.extras import require_extra

require_extra("mlflow", "hornbeam.mlflow", "mlflow", "pandas", install="mlflow-skinny pandas")

import mlflow.pyfunc
import narwhals as nw
import pandas as pd
import yaml
from mlflow.models import Model, ModelSignature, infer_signature
from mlflow.models.utils import _save_example
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.utils import environment, model_utils
from packaging.requirements import InvalidRequirement, Requirement

from hornbeam.data.errors import listing
from hornbeam.data.table import Table, as_table
from hornbeam.estimators.base import offset_if_given
from hornbeam.estimators.exports import offsets_for, take_offsets
from hornbeam.estimators.loading import load

__all__ = ["load_model", "log_model", "save_model"]
FLAVOR_NAME = "hornbeam"
_MODEL_FILE = "model.hb"
_WITH_COVERAGE = ("predict_interval", "predict_set")
_METHODS = ("predict", "predict_proba", "decision_function", *_WITH_COVERAGE)
_PARAMS = (ParamSpec("method", "string", "predict"), ParamSpec("coverage", "double", 0.9))
_ADDRESS = "Give its address in pip_requirements, as in 'hornbeam @ git+https://HOST/hornbeam.git'."


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    signature: Any = None,
    input_example: Any = None,
    offset: str | Sequence[str] | None = None,
    pip_requirements: Any = None,
    extra_pip_requirements: Any = None,
    conda_env: Any = None,
    code_paths: list[str] | None = None,
    metadata: dict[str, Any] | None = None,
    mlflow_model: Any = None,
) -> None:
    """Write a fitted model to a folder, as an [MLflow model](integrations.md#mlflow).

    Parameters
    ----------
    model : estimator
        A fitted Hornbeam estimator.
    path : path
        A folder that is empty or does not exist yet.
    signature : mlflow.models.ModelSignature, False or None
        By default it names the columns and accepts any type in them. One that you pass gains the
        parameters `method` and `coverage`. False writes none.
    input_example : table or None
        A few rows to store with the model. They also give the default signature its output.
    offset : str, list of str or None
        The column from which the `pyfunc` reads the offset, as in an export.
    pip_requirements : list of str, str or None
        The requirements, or a file of them. By default Hornbeam, from the address that it was
        installed from, and the installed versions of MLflow and pandas.
    extra_pip_requirements : list of str, str or None
        Requirements to add to the default ones.
    conda_env : dict, str or None
        A conda environment, in place of the requirements.
    code_paths : list of str or None
        Files or folders that MLflow copies, and puts on `sys.path` when it loads the model.
    metadata : dict or None
        Your own entries for the `MLmodel` file.
    mlflow_model : mlflow.models.Model or None
        The description to add the flavours to, which `log_model` passes.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(100)
    >>> hb.mlflow.save_model(hb.DecisionTreeClassifier().fit(X, y), "moons-saved")
    """
    if not hasattr(type(model), "fitted_"):
        raise TypeError(f"model must be a Hornbeam estimator, not a {type(model).__name__}.")
    model.fitted_.require_trees("cannot be saved for MLflow")
    served = _PyfuncModel(model, offsets_for(model, offset))
    files = _environment_files(conda_env, pip_requirements, extra_pip_requirements)
    example = _storable(input_example)
    signature = None if signature is False else _signature(served, signature, example)

    folder, description = Path(path).absolute(), mlflow_model or Model()
    model_utils._validate_and_prepare_target_save_path(str(folder))
    model.save(folder / _MODEL_FILE)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    environment._PythonEnv.current().to_yaml(folder / "python_env.yaml")
    code = model_utils._validate_and_copy_code_paths(code_paths, str(folder))
    _save_example(description, example, str(folder))
    description.signature = signature
    if metadata is not None:
        description.metadata = metadata
    mlflow.pyfunc.add_to_model(
        description, __name__, code=code, conda_env="conda.yaml", python_env="python_env.yaml"
    )
    description.add_flavor(FLAVOR_NAME, data=_MODEL_FILE, offsets=served.offsets, code=code)
    description.save(folder / "MLmodel")


def log_model(
    model: Any,
    artifact_path: str | None = None,
    *,
    name: str | None = None,
    registered_model_name: str | None = None,
    **options: Any,
) -> Any:
    """Log a fitted model to [MLflow's tracking store](integrations.md#mlflow).

    Parameters
    ----------
    model : estimator
        A fitted Hornbeam estimator.
    artifact_path : str or None
        MLflow's older word for `name`.
    name : str or None
        The name of the logged model.
    registered_model_name : str or None
        If given, the model also becomes a new version of this name in the registry.
    **options
        Those of `save_model`, and those of `mlflow.models.Model.log`, such as `params`, `tags`,
        `step` and `await_registration_for`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is the address to load the model from.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(100)
    >>> tree = hb.DecisionTreeClassifier().fit(X, y)
    >>> logged = hb.mlflow.log_model(tree, name="moons")  # doctest: +SKIP
    """
    return Model.log(
        artifact_path,
        sys.modules[__name__],
        registered_model_name,
        name=name,
        model=model,
        **options,
    )


def load_model(model_uri: str | os.PathLike[str], dst_path: str | None = None) -> Any:
    """Load the estimator of an [MLflow model](integrations.md#mlflow). No code in it is run.

    Parameters
    ----------
    model_uri : str or path
        A folder, or an address such as `models:/orders/1`.
    dst_path : str or None
        An existing folder to download it to. By default a temporary one.

    Returns
    -------
    estimator
        Of the class that was saved.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y, _ = hb.datasets.moons(100)
    >>> hb.mlflow.save_model(hb.DecisionTreeClassifier().fit(X, y), "moons-loaded")
    >>> hb.mlflow.load_model("moons-loaded").score(X, y)
    1.0
    """
    folder = mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=dst_path)
    return _load_pyfunc(folder).estimator


def _load_pyfunc(path: str) -> _PyfuncModel:
    """MLflow calls it by this name."""
    flavor = model_utils._get_flavor_configuration(path, FLAVOR_NAME)
    return _PyfuncModel(load(Path(path) / _MODEL_FILE), flavor["offsets"])


class _PyfuncModel:
    """MLflow passes only a table, so the offsets are among its columns."""

    def __init__(self, estimator: Any, offsets: list[str]) -> None:
        self.estimator, self.offsets = estimator, offsets

    def get_raw_model(self) -> Any:
        return self.estimator

    def predict(self, X: Any, params: dict[str, Any] | None = None) -> Any:
        params = {spec.name: spec.default for spec in _PARAMS} | (params or {})
        try:
            return self._answer(X, params["method"], params["coverage"])
        except ValueError as error:  # The server tells its client only of MLflow's own errors.
            raise mlflow.MlflowException.invalid_parameter_value(str(error)) from error

    def _answer(self, X: Any, method: str, coverage: float) -> Any:
        offered = [name for name in _METHODS if hasattr(self.estimator, name)]
        if method not in offered:
            raise ValueError(
                f"The method of this model must be one of {', '.join(offered)}. Got {method!r}."
            )
        options = {"coverage": coverage} if method in _WITH_COVERAGE else {}
        if self.offsets:
            self._require_offsets(X := as_table(X))
        X, offset = take_offsets(self.estimator, X, self.offsets)
        return getattr(self.estimator, method)(X, **options, **offset_if_given(offset))

    def _require_offsets(self, table: Table) -> None:
        """The estimator would ask for `offset=`, which a pyfunc cannot take."""
        if missing := [name for name in self.offsets if name not in (table.names or ())]:
            raise ValueError(
                f"The offset is missing. Pass a DataFrame that has {listing(missing)} beside the "
                "model's columns."
            )


def _storable(example: Any) -> Any:
    """MLflow writes an example as JSON, from pandas, and knows no durations."""
    frame = nw.from_native(example, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return example
    rows = frame.to_pandas()
    cells = rows.astype(object)
    for name in rows.select_dtypes("timedelta"):
        cells[name] = rows[name].map(str).astype(object)
    return cells.where(rows.notna(), None)


def _signature(served: _PyfuncModel, given: Any, example: Any) -> Any:
    """There is always one, because MLflow drops any parameter that a signature does not list."""
    if given is not None:
        listed = {spec.name: spec for spec in (*_PARAMS, *(given.params or ()))}
        return ModelSignature(given.inputs, given.outputs, ParamSchema([*listed.values()]))
    inputs = outputs = None
    if served.estimator.fitted_.has_text_names and (names := served.estimator.model_.schema.names):
        # MLflow's types would refuse categories, time zones, and integers in place of floats.
        columns = dict.fromkeys([*names, *served.offsets])
        inputs = Schema([ColSpec(AnyType(), name) for name in columns])
    if example is not None:
        predictions = served.predict(*(example if isinstance(example, tuple) else [example]))
        as_table = pd.Series(predictions) if predictions.ndim == 1 else predictions
        outputs = infer_signature(model_output=as_table).outputs
    return ModelSignature(inputs, outputs, ParamSchema([*_PARAMS]))


def _environment_files(conda_env: Any, requirements: Any, extra: Any) -> dict[str, str]:
    environment._validate_env_arguments(conda_env, requirements, extra)
    if conda_env is not None:
        conda_env, lines, constraints = environment._process_conda_env(conda_env)
    else:
        default = _default_requirements() if requirements is None else None
        conda_env, lines, constraints = environment._process_pip_requirements(
            default, requirements, extra
        )
    for line in filter(_asks_an_index_for_hornbeam, lines):
        raise ValueError(
            f"pip would look for {line!r} on PyPI, where this package is not. {_ADDRESS}"
        )
    files = {"conda.yaml": yaml.safe_dump(conda_env), "requirements.txt": "\n".join(lines)}
    return files | ({"constraints.txt": "\n".join(constraints)} if constraints else {})


def _asks_an_index_for_hornbeam(line: str) -> bool:
    try:
        requirement = Requirement(line.partition(" --")[0])
    except InvalidRequirement:  # A path, a URL or an option.
        return False
    return requirement.name.lower() == "hornbeam" and not requirement.url


def _default_requirements() -> list[str]:
    pinned = [f"mlflow-skinny=={mlflow.__version__}", f"pandas=={pd.__version__}"]
    return [f"hornbeam @ {_installed_from()}", *pinned]


def _installed_from() -> str:
    """The address that the installer recorded, as PEP 610 describes."""
    # A checkout on the path may add an entry that has no record.
    records = (one.read_text("direct_url.json") for one in installed.distributions(name="hornbeam"))
    if (text := next(filter(None, records), None)) is None:
        raise ValueError(f"This installation does not record where Hornbeam came from. {_ADDRESS}")
    record = json.loads(text)
    url = str(record["url"])
    if checkout := record.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    return f"{url}#subdirectory={record['subdirectory']}" if "subdirectory" in record else url
