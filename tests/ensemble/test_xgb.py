import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.datasets import make_friedman1
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from skmlx.ensemble import XGBClassifier, XGBRegressor
from tests.support import real_table, saved_copies

X, y = make_friedman1(1500, 6, noise=1, random_state=0)
X, y = X.round(1), y + 5  # few values, so that both libraries have the same bins
TARGETS = {
    "real": y,
    "two real": np.c_[y, X[:, 0] * y],
    "share": y / y.max(),
    "binary": (y > 20).astype(int),
    "classes": np.digitize(y, [16, 22]),
    "labels": np.c_[y > 20, X[:, 0] * y > 9].astype(int),
}
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(y))


def both(target, **parameters):
    name = "XGBClassifier" if TARGETS[target].dtype == int else "XGBRegressor"
    return globals()[name](**parameters), getattr(xgboost, name)(n_jobs=1, **parameters)


@pytest.mark.parametrize("kind", [XGBClassifier, XGBRegressor])
def test_xgboosts_parameters_and_defaults_are_here(kind):
    theirs = getattr(xgboost, kind.__name__)().get_params() | {"enable_categorical": True}
    np.testing.assert_equal({name: kind().get_params()[name] for name in theirs}, theirs)


def squared(y_true, margin):
    return margin - y_true, np.ones_like(margin)


@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        ("real", dict(eval_metric=["mae", "mape", "rmsle", "mphe", "rmse"])),
        ("real", dict(reg_alpha=3, reg_lambda=5, gamma=2, min_child_weight=9, learning_rate=0.1)),
        ("real", dict(monotone_constraints="(1,-1)", base_score=3)),
        ("real", dict(interaction_constraints="[[0, 1], [1, 3]]")),
        ("real", dict(grow_policy="lossguide", max_leaves=9, max_depth=0)),
        ("real", dict(max_leaves=11)),
        ("real", dict(objective="count:poisson")),
        ("real", dict(objective="reg:gamma", eval_metric=["gamma-nloglik", "gamma-deviance"])),
        ("real", dict(objective="reg:tweedie", tweedie_variance_power=1.3)),
        ("real", dict(objective="reg:pseudohubererror", huber_slope=9, base_score=19)),
        ("real", dict(objective="reg:squaredlogerror", base_score=15, min_child_weight=0.1)),
        ("two real", {}),
        ("share", dict(objective="reg:logistic")),
        ("binary", dict(eval_metric=["auc", "aucpr", "error", "error@0.7", "logloss"])),
        ("binary", dict(scale_pos_weight=3, base_score=0.4)),
        ("classes", dict(eval_metric=["auc", "merror", "mlogloss"])),
        ("labels", {}),
    ],
    ids=str,
)
def test_the_model_and_its_scores_are_xgboosts(target, parameters):
    data = dict(eval_set=[(X[1000:], TARGETS[target][1000:])], sample_weight_eval_set=[WEIGHTS[1000:]], verbose=False)
    ours, theirs = (
        model.fit(X[:1000], TARGETS[target][:1000], sample_weight=WEIGHTS[:1000], **data)
        for model in both(target, n_estimators=4, **{"max_depth": 3} | parameters)
    )
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X[:1000]), getattr(theirs, method)(X[:1000]), rtol=1e-4)
    expected = theirs.evals_result()["validation_0"]
    assert list(ours.evals_result()["validation_0"]) == list(expected)
    for name, scores in ours.evals_result()["validation_0"].items():
        assert scores == pytest.approx(expected[name], rel=0.01), name
    for ours.importance_type in ("gain", "total_gain", "cover", "total_cover", "weight"):
        theirs.importance_type = ours.importance_type
        np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


def test_margins_ranges_leaves_and_custom_objectives_are_xgboosts():
    margin = X[:, 3] * 5
    ours, theirs = (
        model.fit(X, y, base_margin=margin) for model in both("real", n_estimators=5, max_depth=3, objective=squared)
    )
    for arguments in [{}, dict(base_margin=margin), dict(iteration_range=(1, 4)), dict(output_margin=True)]:
        np.testing.assert_allclose(ours.predict(X, **arguments), theirs.predict(X, **arguments), atol=1e-4)
    np.testing.assert_array_equal(ours.apply(X, iteration_range=(0, 3)), theirs.apply(X, iteration_range=(0, 3)))


def test_early_stopping_and_printing_are_xgboosts(capsys):
    outputs = []
    for model in both("real", max_depth=2, learning_rate=1, early_stopping_rounds=2, eval_metric=mean_absolute_error):
        model.fit(X[:1000], y[:1000], eval_set=[(X[1000:], y[1000:])], verbose=3)
        lines = [[cell.partition(":")[0] for cell in line.split("\t")] for line in capsys.readouterr().out.splitlines()]
        outputs.append(
            (model.best_iteration, round(model.best_score, 3), model.predict(X[:5]).round(2).tolist(), lines[:3])
        )
    np.testing.assert_allclose(outputs[0][2], outputs[1][2], atol=0.011)
    assert outputs[0][:2] + outputs[0][3:] == outputs[1][:2] + outputs[1][3:]
    assert not hasattr(XGBRegressor(n_estimators=1).fit(X, y), "best_iteration")


def test_continuing_retraces_one_fit_and_leaves_the_first_model_alone():
    parameters, classes = dict(subsample=0.5, colsample_bytree=0.5, random_state=3), TARGETS["classes"]
    first = XGBClassifier(n_estimators=2, **parameters).fit(X, classes)
    before = first.predict_proba(X)
    continued = XGBClassifier(n_estimators=3, **parameters).fit(X, classes, xgb_model=first)
    whole = XGBClassifier(n_estimators=5, **parameters).fit(X, classes)
    np.testing.assert_array_equal(continued.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_array_equal(first.predict_proba(X), before)


@pytest.mark.parametrize(
    "parameters", [dict(objective="reg:absoluteerror"), dict(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])]
)
def test_quantile_objectives_do_as_well_as_xgboosts(parameters):
    for k, level in enumerate(parameters.get("quantile_alpha", [0.5])):
        ours, theirs = (
            mean_pinball_loss(
                y[1000:], model.fit(X[:1000], y[:1000]).predict(X[1000:]).reshape(500, -1)[:, k], alpha=level
            )
            for model in both("real", n_estimators=40, max_depth=3, **parameters)
        )
        assert ours < 1.15 * theirs


def test_sampling_draws_the_shares_asked_for():
    model = XGBRegressor(n_estimators=200, max_depth=3, learning_rate=0.01, subsample=0.3, colsample_bytree=0.34)
    trees = model.fit(X, y, feature_weights=[8, 1, 1, 1, 1, 0])._trees
    used = [set(features) - {-1} for features in np.split(trees.feature, trees.tree_start[1:-1])]
    assert max(map(len, used)) == 2
    assert [sum(j in features for features in used) for j in (0, 5)] == [pytest.approx(182, abs=15), 0]
    assert model._statistics.n_rows[trees.tree_start[:-1]].mean() == pytest.approx(450, rel=0.02)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (dict(booster="dart"), "lower subsample"),
        (dict(booster="gblinear"), "linear_model"),
        (dict(tree_method="exact"), "GradientBoosting"),
        (dict(num_parallel_tree=5), "RandomForest"),
        (dict(objective="rank:pairwise"), "XGBRanker"),
        (dict(callbacks=[print]), "set_callbacks"),
        (dict(rate_drop=0.1), "DART"),
        (dict(max_dept=3), "no parameter 'max_dept'"),
        (dict(early_stopping_rounds=3), "needs an eval_set"),
        (dict(eval_metric="ndcg"), "Unknown eval_metric"),
        (dict(objective="reg:logistic"), "between 0 and 1"),
        (dict(objective="reg:quantileerror"), "quantile_alpha"),
        (dict(monotone_constraints={"age": 1}), "'age', which is not a column"),
        (dict(objective=lambda y, margin: (y[:3], y[:3])), "each of shape"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_not_supported_names_the_way_out(parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        XGBRegressor(**parameters).fit(X, y)


def test_native_names_empty_models_and_the_missing_booster():
    assert XGBRegressor(eta=0.1, seed=3).get_params().items() >= {"learning_rate": 0.1, "random_state": 3}.items()
    model = XGBRegressor(n_estimators=0).fit(X, y)
    assert model.predict(X[:2]) == pytest.approx([y.mean()] * 2) == [*model.intercept_] * 2
    with pytest.raises(NotImplementedError, match="feature_importances_"):
        model.get_booster()


def test_columns_go_by_name_unless_told_otherwise(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = XGBRegressor(n_estimators=3, monotone_constraints={"a": 1}, interaction_constraints=[["a", "b"]]).fit(
        frame, y
    )
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame.add_suffix("2"))
    for copy in saved_copies(model, tmp_path):
        np.testing.assert_array_equal(
            copy.predict(frame.add_suffix("2"), validate_features=False), model.predict(frame)
        )


@pytest.mark.parametrize("labels", [(1, 2), (0, 2), ("no", "yes"), (False, True), (-1.0, 1.0, 5.0), ("only",)])
def test_any_labels(labels):
    column, target = np.arange(20.0 * len(labels))[:, None], np.repeat(labels, 20)
    predicted = (
        XGBClassifier().fit(column, target, eval_set=[(column[-5:], target[-5:])], verbose=False).predict(column)
    )
    assert (predicted.dtype, predicted.tolist()) == (target.dtype, target.tolist())


def test_an_unseen_category_is_missing():
    model = XGBRegressor().fit(pd.DataFrame({"wood": pd.Categorical(["ash", "elm", None] * 20)}), [1.0, 9.0, 5.0] * 20)
    found = model.predict(pd.DataFrame({"wood": pd.Categorical(["oak", None, "elm", "ash"])}))
    assert found == pytest.approx([5, 5, 9, 1], abs=0.01)


@pytest.mark.parametrize("name", ["adult", "diabetes130"])
def test_held_out_scores_reach_xgboosts(name):
    table, labels = real_table(name)
    train, test, labels, test_labels = train_test_split(
        table, np.unique(labels, return_inverse=True)[1], random_state=0
    )
    ours, theirs = (
        roc_auc_score(test_labels, model.fit(train, labels).predict_proba(test)[:, 1])
        for model in both("binary", n_estimators=30, enable_categorical=True)
    )
    assert ours > theirs - 0.003


@pytest.mark.parametrize(
    ("target", "objective"), [("binary", squared), ("classes", "multi:softmax"), ("classes", "multi:softprob")]
)
def test_a_metric_function_is_given_what_xgboost_gives_it(target, objective):
    seen = []
    for model in both(
        target, n_estimators=1, max_depth=2, objective=objective, eval_metric=lambda y, p: seen.append(p) or 0
    ):
        model.fit(X, TARGETS[target], eval_set=[(X[:50], TARGETS[target][:50])], verbose=False)
    np.testing.assert_allclose(*seen, rtol=1e-4)


def test_idioms_from_xgboost_scripts():
    with pytest.warns(UserWarning, match="use_label_encoder has no effect"):
        model = XGBClassifier(n_estimators=2, use_label_encoder=False, eval_metric="logloss").set_params(eta=0.1)
    model.fit(X, TARGETS["classes"].astype(object), WEIGHTS[:, None])
    plain = XGBClassifier(n_estimators=2, learning_rate=0.1).fit(X, TARGETS["classes"], sample_weight=WEIGHTS)
    np.testing.assert_array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_the_squared_log_error_starts_where_it_can_learn():
    counts = np.exp(4 * X[:300, 0] + 1).round()
    ours, theirs = (
        model.fit(X[:300], counts).predict(X[:300]) for model in both("real", objective="reg:squaredlogerror")
    )
    np.testing.assert_allclose(ours, theirs, rtol=0.02)


def test_the_stand_in_for_missing_holds_for_categories_and_after_set_params():
    column, target = np.array([[1], [2], [-9]] * 20), [0, 10, 50] * 20
    for model in (XGBRegressor(feature_types=["c"], missing=-9), XGBRegressor(missing=-9)):
        assert model.fit(column, target).predict([[-9], [np.nan]]) == pytest.approx([50, 50], abs=0.01)
    assert model.set_params(missing=2).predict([[2]]) == pytest.approx([50], abs=0.01)


def test_ambiguous_input_is_refused():
    sizes = pd.DataFrame({"size": pd.Categorical([1, 2, 3] * 9)})
    model = XGBRegressor(n_estimators=1).fit(sizes, y[:27])
    with pytest.raises(ValueError, match="categories or their codes"):
        model.predict(np.array([[1]]))
    with pytest.raises(ValueError, match="earlier fit lacked, such as 4"):
        XGBRegressor().fit(pd.DataFrame({"size": pd.Categorical([1, 4])}), y[:2], xgb_model=model)
    with pytest.raises(ValueError, match="another scale"):
        XGBRegressor(objective="count:poisson").fit(sizes, y[:27], xgb_model=model)
    with pytest.raises(ValueError, match="feature names should match"):
        XGBRegressor(n_estimators=1).fit(pd.DataFrame(X), y).predict(pd.DataFrame(X).iloc[:, ::-1])


def test_a_diverging_median_fit_ends_with_an_error():
    with pytest.raises(ValueError, match="Lower learning_rate"):
        XGBRegressor(objective="reg:absoluteerror", learning_rate=1e6).fit(X, y)
