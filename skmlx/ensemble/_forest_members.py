"""The members of forests and of classical boosting, made only when someone asks for `estimators_`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.exact.grove import Grove, head, join
from skmlx._runtime.jit import Array
from skmlx.tree._base import BaseTreeModel
from skmlx.tree._classes import BaseTree


def _flat(members: Any) -> list[Any]:
    return members.ravel().tolist() if isinstance(members, np.ndarray) else members


def _same_arrays(these: list[Any] | None, those: list[Any] | None) -> bool:
    return len(these or []) == len(those or []) and all(map(np.array_equal, these or [], those or []))


class BaseTreeEnsemble(BaseTreeModel):
    """Users slice, extend and reorder `estimators_`. So once it exists, the model follows what it holds."""

    _member_type: Any
    _seeds: Array
    _member_parameters: list[dict[str, Any]]
    estimator_params: tuple[str, ...] = (
        *("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "max_features"),
        *("max_leaf_nodes", "min_impurity_decrease", "ccp_alpha", "n_jobs"),
    )

    @property
    def estimators_(self) -> Any:
        """The trees, as estimators."""
        return self._cached("members", self._make_members)[0]

    @estimators_.setter
    def estimators_(self, members: Any) -> None:
        super()._trees()
        self._follow(members if isinstance(members, list | np.ndarray) else list(members))

    def _make_members(self) -> tuple[Any, list[Grove]]:
        shared = self._member_attributes() | {"n_features_in_": self.n_features_in_, "categories_": self.categories_}
        trees, members = self._each_tree(), []
        for tree, seed, parameters in zip(trees, self._seeds.tolist(), self._member_parameters, strict=True):
            members.append(member := self._member_type(**parameters, random_state=seed))
            vars(member).update(shared)
            member.max_features_ = member._count_features()
            member._set_trees(tree)
        return self._arrange_members(members), trees

    def _arrange_members(self, members: list[Any]) -> Any:
        return members

    def _trees(self) -> Grove:
        super()._trees()
        if "members" in self._cached_items:
            members, known = self._cached_items["members"]
            trees = [getattr(member, "_grove", None) for member in _flat(members)]
            if len(trees) != len(known) or not all(map(operator.is_, trees, known)):
                self._follow(members)
        return self._grove

    def _follow(self, members: Any) -> None:
        flat = _flat(members)
        if not flat or not all(isinstance(member, BaseTree) and member.__sklearn_is_fitted__() for member in flat):
            raise TypeError("estimators_ must hold one or more fitted trees from skmlx.tree.")
        for member in flat:
            if (member.n_features_in_, member._grove.values.shape[1]) != (
                self.n_features_in_,
                self._grove.values.shape[1],
            ):
                raise ValueError("Each tree in estimators_ must have the model's features, outputs and classes.")
            if member.categories_ is not self.categories_ and not _same_arrays(member.categories_, self.categories_):
                raise ValueError("Each tree in estimators_ must have been fitted on the model's categories.")
        trees = [member._grove for member in flat]
        seeds = np.array([member.random_state if isinstance(member.random_state, int) else 0 for member in flat])
        self._forget("_kept")
        parameters = [self._parameters_of(member) for member in flat]
        self._adopt({"_grove": join(trees), "_seeds": seeds, "_member_parameters": parameters})
        self._cached_items["members"] = members, trees

    def _parameters_of(self, model: Any) -> dict[str, Any]:
        return {name: getattr(model, name) for name in self.estimator_params}

    def _extender(self) -> Callable[[list[Grove], Array], dict[str, Any]]:
        """A function from new trees and their seeds to the attributes that hold them after the present ones."""
        is_fitted = self.__sklearn_is_fitted__()
        old_groves, old_seeds = ([self._grove], [self._seeds]) if is_fitted else ([], [])
        old_parameters = self._member_parameters if is_fitted else []

        def extended(groves: list[Grove], seeds: Array) -> dict[str, Any]:
            n_new = sum(grove.n_trees for grove in groves)
            return {
                "_grove": join(old_groves + groves),
                "_seeds": np.concatenate([*old_seeds, seeds[:n_new]]),
                "_member_parameters": old_parameters + [self._parameters_of(self)] * n_new,
            }

        return extended

    def _first_members(self, count: int) -> dict[str, Any]:
        """The attributes that hold only the first trees."""
        parameters = self._member_parameters[:count]
        return {"_grove": head(self._grove, count), "_seeds": self._seeds[:count], "_member_parameters": parameters}

    def _adopt(self, attributes: dict[str, Any]) -> None:
        self._drop_cached()
        self.__dict__.update(attributes)

    def _forget(self, *names: str) -> None:
        self._drop_cached()
        super()._forget(*names)

    def _continues(self) -> bool:
        """Whether this fit adds to the trees that there are."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return False
        if self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(self)} when "
                "warm_start==True"
            )
        return True

    def _require_same_classes(self, old: list[Array], new: list[Array]) -> None:
        if not _same_arrays(old, new):
            raise ValueError(f"A warm start needs the outputs and classes of the first fit, {old}, and y has {new}.")

    def __len__(self) -> int:
        return self._trees().n_trees // getattr(self, "n_trees_per_iteration_", 1)
