import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from step.metrics import auroc, eer, rate, roc


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (0, 72), (3, 10), (71, 72), (72, 72)])
def test_intervals_are_clopper_pearson(hits, n):
    assert rate(hits, n) == pytest.approx((hits, n, hits / n, *binomtest(hits, n).proportion_ci()), abs=1e-9)


def test_figures_without_samples_are_none():
    assert rate(0, 0) is None
    for metric in (roc, auroc, eer):
        assert metric([], [1]) is None
        assert metric([1], []) is None


def test_impossible_input_is_refused():
    with pytest.raises(ValueError, match="not a proportion"):
        rate(3, 2)
    with pytest.raises(ValueError, match="NaN"):
        auroc([0, np.nan], [1])


@pytest.mark.parametrize("seed", range(5))
def test_roc_and_auroc_agree_with_scikit_learn_on_tied_scores(seed):
    rng = np.random.default_rng(seed)
    benign, suspicious = rng.integers(0, 6, 40), rng.integers(2, 8, 25)
    truth, scores = np.repeat([0, 1], [40, 25]), np.r_[benign, suspicious]
    np.testing.assert_allclose(roc(benign, suspicious), roc_curve(truth, scores, drop_intermediate=False)[:2])
    assert auroc(benign, suspicious) == pytest.approx(roc_auc_score(truth, scores))


@pytest.mark.parametrize(
    ("benign", "suspicious", "expected"),
    [([0, 1], [2, 3], 0), ([2, 3], [0, 1], 1), ([1, 1], [1, 1, 1], 0.5), ([0, 1, 2, 5], [3, 6, 7, 8], 0.25)],
)
def test_eer(benign, suspicious, expected):
    assert eer(benign, suspicious) == pytest.approx(expected)


def test_the_light_modules_leave_torch_unimported():
    code = "import sys, step, step.metrics, step.threshold; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
