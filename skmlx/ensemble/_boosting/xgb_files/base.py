"""What an XGBoost estimator needs in order to be saved to a file, and to follow XGBoost's rules once it is loaded."""

import os
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from skmlx._base.device import on_host
from skmlx._base.frames import is_frame, is_sparse_frame
from skmlx._engines.trees.predict import Predictor
from skmlx._engines.trees.store import TreeStore
from skmlx._engines.trees.survey import survey, survey_absences
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import heading, is_sparse
from skmlx.ensemble._boosting.base import BaseBooster
from skmlx.ensemble._boosting.xgb_files.categories import blank_missing_codes, declared_levels, read_coded_table
from skmlx.ensemble._boosting.xgb_files.reading import from_bytes
from skmlx.ensemble._boosting.xgb_files.storage import read_bytes, write_document
from skmlx.ensemble._boosting.xgb_files.writing import to_document

_FILE_RECORDS = ("_notes", "_levels", "_coded", "_n_parallel", "_absent_is_missing")
_OPTIONAL = ("feature_names_in_", "best_iteration", "best_score", "evals_result_", "_file_missing", *_FILE_RECORDS)


class BaseSavable(BaseBooster):
    # A model that lacks one of these attributes has the value here.
    _notes: Array = np.empty(0, np.uint8)  # from `survey`, for the first so many nodes
    _levels: dict[int, Array] = {}  # by feature, the names of its categories in the order of XGBoost's codes
    _coded: list[int] = []  # the features whose categories go by code
    _n_parallel = 1  # the trees that each output has in a round
    _absent_is_missing = False
    _file_missing = np.nan  # the value that a file gave to `missing`

    def save_model(self, fname: Any, *, strict: bool = True) -> None:
        """Write a file that XGBoost loads: JSON if the name ends in ".json", and otherwise UBJSON.

        XGBoost compares in float32, and takes absent sparse entries as missing. If a split cannot then send every
        training row the same way, the error names it. `strict=False` saves the model even so.
        """
        self._require_fitted()
        write_document(to_document(self, strict), fname)

    def load_model(self, fname: Any) -> None:
        """Become the model in a JSON or UBJSON file of XGBoost's, or in its bytes.

        It then compares in float32, and takes absent sparse entries as missing. The objective comes with it, and
        so does `missing` if skmlx wrote the file and you have set none. The other parameters stay as they are.
        """
        found = from_bytes(read_bytes(fname), "classifier" if is_classifier(self) else "regressor")
        missing = found.pop("missing", np.nan)
        if self._missing == self._file_missing or (np.isnan(self._missing) and not np.isnan(missing)):
            found |= {"missing": missing, "_file_missing": missing}
        self._forget(*_OPTIONAL)
        self.__dict__.update(found, _cached_predictors={})

    @property
    def _n_rounds(self) -> int:
        return super()._n_rounds // self._n_parallel

    def _trees_of(self, rounds: range) -> range:
        return super()._trees_of(range(rounds.start * self._n_parallel, rounds.stop * self._n_parallel))

    def _predictor(self) -> Any:
        predictors = self.__dict__.setdefault("_cached_predictors", {})
        if self._absent_is_missing and self.device != "cuda" and self.device not in predictors:
            arguments = self._trees, self.n_features_in_, len(self._baseline)
            predictors[self.device] = Predictor(*arguments, absent_is_missing=True)
        return super()._predictor()

    def _with_nan(self, X: Any, batch: slice) -> Any:
        if self._absent_is_missing and self._missing == self._missing:
            X = X[batch].astype(np.float32)  # the stand-in is compared in float32 too
            return super()._with_nan(X, slice(None))
        return super()._with_nan(X, batch)

    def _read_training_features(self, X: Any, categorical_features: Any) -> Any:
        self._forget(*_FILE_RECORDS)
        features = super()._read_training_features(X, categorical_features)
        if categories := self._categories:  # XGBoost refuses a frame whose type has a name that the model lacks
            self._levels = {j: names for j, names in declared_levels(heading(X)).items() if categories[j] is not None}
        return features

    def _read_features(self, X: Any) -> Any:
        if not self._absent_is_missing:
            return super()._read_features(X)
        if is_sparse_frame(X):  # as XGBoost does, so that its zeros stay zeros
            X = X.sparse.to_dense()
        for j, names in ({} if is_frame(X) else self._levels).items():
            if names.dtype != object and not np.array_equal(names, np.arange(len(names))):
                raise ValueError(f"In an array, column {j} could hold categories or their codes. Pass a data frame.")
        if self._coded and sparse.issparse(X):
            raise TypeError("Categorical features need an array or a data frame, not a sparse matrix.")
        matrix = read_coded_table(self, on_host(X)) if self._coded else super()._read_features(X)
        blank_missing_codes(self, matrix)
        return matrix

    def _to_continue(self, model: Any) -> Any:
        """`xgb_model`, loaded if it is a file."""
        if isinstance(model, str | os.PathLike | bytes | bytearray):
            source, model = model, type(self)()
            model.load_model(source)
        if isinstance(model, BaseSavable):
            if model._coded or model._n_parallel > 1:
                lacking = "has several parallel trees" if model._n_parallel > 1 else "lacks the names of its categories"
                raise ValueError(f"xgb_model {lacking}, so no rounds can be added to it. Fit afresh.")
            records = {name: vars(model)[name] for name in _FILE_RECORDS if name in vars(model)}
            self._forget(*_FILE_RECORDS)
            self.__dict__.update(records)
        return model

    def _require_one_reading(self, X: Any) -> None:
        """New trees would take absent entries as zeros, and a loaded model's take them as missing."""
        if self._absent_is_missing and is_sparse(X) and self._missing != 0:
            raise ValueError("To add rounds on sparse data to a model from XGBoost's file, set missing=0.")

    def _notes_of(self, store: TreeStore) -> Array:
        notes = np.zeros(len(store.feature), np.uint8)
        notes[: len(self._notes)] = self._notes[: len(notes)]
        return notes

    def _survey(self, X: Any, rows: Any) -> None:
        """Record what `save_model` must know of the training rows."""
        notes = self._notes_of(self._trees) | survey(self._trees, X, rows, self._n_threads(), self._missing)
        self._notes = notes | survey_absences(self._trees, X, rows, self._missing)
