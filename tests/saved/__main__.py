import json

import numpy as np

import hornbeam as hb
from tests.saved import FOLDER, NAMES, answers, table

X = table(400)
AMOUNT = (
    X["größe"].fillna(5)
    - X["count"] / 3
    + 2 * (X["city"] == "Köln")
    + 2 * X["shop"].str.endswith(("1", "4", "7"))
    + 2 * (X["when"].dt.hour > 11)
    + 2 * (X["wait"].dt.seconds > 50)
    + 2 * (X["id"] > 2**62 + 30)
).to_numpy(float)
GRADE = np.digitize(AMOUNT, [3, 6])
LABEL = np.array(["low", "middle", "high"])[GRADE]
LEARNING = {"n_estimators": 6, "max_depth": 4, "category_statistics": True, "linear_columns": True}
LIVES = {"y": np.abs(AMOUNT).round(1), "event": np.arange(400) % 5 > 0}
TREATED = np.arange(400) ** 3 % 1009 % 2 == 0


def calibrated(model, y):
    return model.fit(X[:340], y[:340]).calibrate(X[340:], y[340:])


def from_xgboost():
    import xgboost

    options = {"n_estimators": 3, "max_depth": 3, "feature_types": ["q", "c"]}
    source = xgboost.XGBRegressor(objective="count:poisson", enable_categorical=True, **options)
    return hb.from_model(source.fit(X[["größe", "count"]], GRADE))


def from_catboost():
    import catboost

    options = {"one_hot_max_size": 99, "verbose": False, "allow_writing_files": False}
    source = catboost.CatBoostClassifier(iterations=4, depth=4, **options)
    return hb.from_model(source.fit(X[["größe", "shop"]], LABEL, cat_features=["shop"]))


def from_catboost_with_ctrs():
    import catboost

    options = {"max_ctr_complexity": 3, "model_size_reg": 0, "one_hot_max_size": 4}
    source = catboost.CatBoostRegressor(
        30, depth=4, verbose=0, allow_writing_files=False, **options
    )
    rows = X[["größe", "count", "city", "shop"]].fillna({"city": ""})
    target = AMOUNT * np.where(rows["city"] == "Oslo", -1, 1)
    return hb.from_model(source.fit(rows, target, cat_features=["count", "city", "shop"]))


def with_units():
    sizes = X["größe"].map("{} kg".format, na_action="ignore")
    return hb.DecisionTreeRegressor(max_depth=4).fit(X.assign(größe=sizes), AMOUNT)


def forest_of_copies():
    rows = np.arange(500) % 400
    forest = hb.RandomForestClassifier(4, max_depth=4, class_weight={True: 4}, oob_score=True)
    return forest.fit(X.iloc[rows], AMOUNT[rows] > 5)


def with_generated_columns():
    rows = table(2400)
    ratio = rows["größe"].fillna(1) / (1 + rows["count"])
    parity = (rows["count"] + rows["item"].str[5:].astype(int)) % 2
    model = hb.GradientBoostingRegressor(generated_columns=True, **LEARNING | {"n_estimators": 12})
    return model.fit(rows, np.sin(5 * ratio) + parity)


def with_threshold():
    cities = sorted(X["city"].dropna().unique(), reverse=True)
    model = hb.GradientBoostingClassifier(
        eval_metric=["auc", "f1"], monotonic_cst={"city": cities}, learning_rate=0.5, max_depth=3
    )
    return model.fit(X[["größe", "count", "city"]], AMOUNT > 5).tune_threshold(costs=(1, 6))


RECIPES = {
    "tree": lambda: hb.DecisionTreeClassifier(categorical_features=["größe"]).fit(X, LABEL),
    "tree-of-levels": lambda: hb.DecisionTreeRegressor(categorical_features=["größe"]).fit(
        X[["größe"]], AMOUNT
    ),
    "forest": lambda: hb.RandomForestRegressor(4, min_samples_leaf=15, oob_score=True).fit(
        X, AMOUNT, np.arange(400) % 9 > 0
    ),
    "extra-trees": lambda: calibrated(
        hb.ExtraTreesClassifier(3, max_depth=5, voting="hard"), LABEL
    ),
    "bagging": lambda: hb.BaggingClassifier(
        hb.DecisionTreeClassifier(max_depth=4), 3, max_features=0.7
    ).fit(X, AMOUNT > 5),
    "adaboost-samme": lambda: hb.AdaBoostClassifier(n_estimators=8).fit(X, GRADE),
    "adaboost-r2": lambda: hb.AdaBoostRegressor(n_estimators=5).fit(X, AMOUNT),
    "booster": lambda: calibrated(hb.GradientBoostingRegressor(**LEARNING), AMOUNT),
    "booster-vector-leaves": lambda: calibrated(
        hb.GradientBoostingClassifier(vector_leaves=True, **LEARNING), LABEL
    ),
    "booster-quantiles": lambda: hb.GradientBoostingRegressor(
        loss="quantile", alpha=[0.1, 0.9], n_estimators=3, max_depth=3
    ).fit(X, AMOUNT),
    "ranker": lambda: hb.GradientBoostingRanker(**LEARNING).fit(X, GRADE, groups=X["count"]),
    "auto": lambda: hb.AutoClassifier(time_budget=0.1).fit(X, AMOUNT > 5),
    "tree-with-units": with_units,
    "forest-of-copies": forest_of_copies,
    "booster-generated": with_generated_columns,
    "booster-text": lambda: hb.GradientBoostingClassifier(text_features=["shop"], **LEARNING).fit(
        X, LABEL
    ),
    "booster-threshold": with_threshold,
    "additive": lambda: hb.AdditiveRegressor(
        loss="gamma", max_bins=8, interactions=[("city", "when")]
    ).fit(X, AMOUNT + 5),
    "survival-cox": lambda: hb.GradientBoostingSurvival(**LEARNING).fit(X, **LIVES),
    "survival-aft": lambda: hb.GradientBoostingSurvival(loss="aft", **LEARNING).fit(X, **LIVES),
    "survival-forest": lambda: hb.RandomSurvivalForest(n_estimators=3).fit(X, **LIVES),
    "causal-forest": lambda: hb.CausalForest(n_estimators=6, min_samples_leaf=3).fit(
        X, AMOUNT * TREATED, treatment=TREATED
    ),
    "isolation-forest": lambda: hb.IsolationForest(n_estimators=3, contamination=0.2).fit(X),
    "from-xgboost": from_xgboost,
    "from-catboost": from_catboost,
    "from-catboost-ctrs": from_catboost_with_ctrs,
}

for name in RECIPES.keys() - NAMES:
    model = RECIPES[name]()
    model.save(FOLDER / f"{name}.hb")
    (FOLDER / f"{name}.json").write_text(json.dumps(answers(model)) + "\n", "utf-8")
