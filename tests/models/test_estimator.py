import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from colpo_core.errors import UserError
from colpo_core.evaluation.target import Target
from colpo_core.heads.inner_folds import Examples, InnerFolds
from colpo_core.heads.linear import softmax
from colpo_core.imaging.preprocess import Preprocessing
from colpo_core.models.estimator import EstimatorClassifier
from colpo_core.models.saving import load_classifier, save_classifier
from colpo_core.recipes.loading import load_recipe

EACH = np.arange(60)


class NearestMean:
    def fit(self, features, labels):
        self.means = np.stack([features[labels == label].mean(0) for label in np.unique(labels)])

    def predict_proba(self, features):
        return softmax(features @ self.means.T)


def fitted(estimator, /, classes=2, **settings):
    labels = EACH % classes
    features = (np.random.default_rng(0).normal(size=(60, 20)) + np.eye(4)[labels].repeat(5, axis=1) * 2 + 5).astype(
        np.float32
    )
    model = EstimatorClassifier(Target("t", tuple("abc"[:classes])), Preprocessing(), "fp32", {})
    recipe, examples = load_recipe("default", settings, estimator), Examples(labels, EACH, EACH, EACH >= 0)
    state, held_out, _ = model.fit(features.copy(), examples, recipe, InnerFolds(3), np.inf)
    assert (held_out.scores.argmax(1) == labels).mean() > 0.8
    return model.with_state(state), features, labels


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_estimator_becomes_weights_that_give_its_probabilities(classes):
    model, features, labels = fitted("sklearn.linear_model.LogisticRegression", classes, params={"C": "1e-1"})
    library = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(features, labels)
    assert softmax(model.score_features(features)) == pytest.approx(library.predict_proba(features), abs=1e-3)
    assert (set(model.state), model.notices, model.requirements) == ({"weight", "bias"}, (), ())


@pytest.mark.parametrize(
    ("estimator", "claims"),
    [
        (SVC(), ["stores training vectors"]),
        (KNeighborsClassifier(), ["stores training vectors"]),
        (make_pipeline(PCA(4), KNeighborsClassifier()), ["stores training vectors"]),
        (RandomForestClassifier(10), []),
        (NearestMean(), ["holds pickled code"]),
    ],
)
def test_another_is_stored_whole_and_says_what_it_holds(estimator, claims, tmp_path):
    model, features, _ = fitted(estimator, 3)
    save_classifier(model, tmp_path / "model")
    assert np.array_equal(load_classifier(tmp_path / "model").score_features(features), model.score_features(features))
    assert [claim for claim, _ in model.notices] == [f"The model {claim}." for claim in claims]
    assert "scikit-learn" in model.requirements


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "os.system"}, "name a classifier of sklearn"),
        ({"estimator": "evil.LogisticRegression"}, "name a classifier of sklearn"),
        ({"estimator": "sklearn.datasets.fetch_openml"}, "name a classifier of sklearn"),
        ({"estimator": "LogisticRegresion"}, "such as LogisticRegression"),
        ({"estimator": "SVC", "params": {"c": 1}}, "SVC takes C, "),
        ({"estimator": "SVC", "params": {"C": -1}}, "cannot be fitted"),
        ({"estimator": "VotingClassifier"}, "passed from Python"),
        ({"estimator": PCA()}, "decision_function or predict_proba"),
    ],
)
def test_a_recipe_names_sklearn_classifiers_alone(settings, message):
    with pytest.raises(UserError, match=message):
        fitted(None, **settings)
