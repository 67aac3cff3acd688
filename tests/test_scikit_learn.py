from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb


@parametrize_with_checks([hb.GradientBoostingRegressor(), hb.GradientBoostingClassifier()])
def test_estimator_keeps_the_scikit_learn_contract(estimator, check):
    check(estimator)
