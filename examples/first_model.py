"""Fit, score, save and reload a booster on the Wisconsin breast cancer table of scikit-learn."""

import tempfile
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import hornbeam as hb

data = load_breast_cancer()
diagnoses = data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(data.data, diagnoses, random_state=0)

model = hb.GradientBoostingClassifier().fit(X_train, y_train)
print(f"{model.n_estimators_} trees; accuracy on unseen rows {model.score(X_test, y_test):.1%}")
print("Most useful column:", data.feature_names[model.feature_importances_.argmax()])

with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder) / "cancer.hb")
    print("First predictions:", hb.load(Path(folder) / "cancer.hb").predict(X_test[:3]))
