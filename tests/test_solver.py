import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from rlinterp import LinearProbe, MLPProbe


def data(rows, features, classes, sharpness=2.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features)) @ (
        np.eye(features) + rng.normal(size=(features, features)) / features**0.5
    )
    logits = (
        sharpness * x @ rng.normal(size=(features, classes)) / features**0.5
        - np.arange(classes) / 2
    )
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return (x * np.geomspace(0.01, 100, features) + 5).astype(np.float32), y


@pytest.mark.parametrize(
    "shape", [(500, 4, 3), (80_000, 12, 5), (3000, 400, 5), (2000, 8, 3, 300.0)]
)
def test_logistic_regression_reaches_scikit_learns_optimum(shape):
    x, y = data(*shape)
    ours, scaler = LinearProbe().fit(x, y), StandardScaler().fit(x.astype(float))
    theirs = LogisticRegression(tol=1e-7, max_iter=2000).fit(scaler.transform(x.astype(float)), y)

    def objective(probabilities, weights):
        return log_loss(y, probabilities) + (weights**2).sum() / 2 / len(y)

    best = objective(theirs.predict_proba(scaler.transform(x.astype(float))), theirs.coef_)
    assert objective(ours.predict_proba(x), ours.coef_ * scaler.scale_) == pytest.approx(
        best, abs=5e-4
    )
    np.testing.assert_allclose(
        x[:9] @ ours.coef_.T + ours.intercept_, ours.decision_function(x[:9]), atol=0.01
    )


@pytest.mark.parametrize("shape", [(300, 10), (40, 100)])
def test_regression_equals_ridge(shape):
    x, _ = data(*shape, 2)
    y, standard = np.sin(x[:, -2:]), StandardScaler().fit_transform(x)
    expected = Ridge().fit(standard, y).predict(standard)
    np.testing.assert_allclose(LinearProbe().fit(x, y).predict(x), expected, atol=1e-3)


def test_labels_keep_their_type_and_constant_or_repeated_columns_do_no_harm():
    x, y = data(400, 4, 2, 50.0)
    x, names = np.hstack([x, x, np.ones((400, 1))]), np.array(["no", "yes"])[y]
    probe = LinearProbe().fit(x, names)
    assert probe.classes_.tolist() == ["no", "yes"]
    assert probe.score(x, names) > 0.95
    np.testing.assert_allclose(probe.predict_proba(x).sum(1), 1)


def test_only_the_mlp_reads_a_product():
    x = np.random.default_rng(0).normal(size=(2000, 2))
    y = x[:, 0] * x[:, 1]
    assert (LinearProbe().fit(x, y > 0).predict(x) == (y > 0)).mean() < 0.7
    assert (MLPProbe().fit(x, y > 0).predict(x) == (y > 0)).mean() > 0.95
    assert MLPProbe().fit(x, 50 * y + 9).score(x, 50 * y + 9) > 0.9


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="NaN or infinity in column 1"):
        LinearProbe().fit([[0, 1], [1, np.nan]], [0, 1])
    with pytest.raises(ValueError, match="2 rows and y has 3"):
        LinearProbe().fit([[0], [1]], [0, 1, 1])
    with pytest.raises(ValueError, match="not been fitted"):
        LinearProbe().predict([[0]])


def test_one_hot_features_whose_columns_sum_to_one_fit_exactly():
    rng = np.random.default_rng(0)
    code, chance = (
        rng.choice(7, 200_000, p=[0.5, 0.39, 0.05, 0.01, 0.01, 0.001, 0.039]),
        np.linspace(0, 0.9, 7),
    )
    probe = LinearProbe().fit(np.eye(7)[code], rng.random(len(code)) < chance[code])
    np.testing.assert_allclose(probe.predict_proba(np.eye(7))[:, 1], chance, atol=0.06)
