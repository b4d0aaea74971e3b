"""colpo's validation on the IARC Colposcopy Image Bank, of which only stored vectors are at hand.

The Parquet file has a row for each photo: `patient`, `view`, `cin2plus`, `tz_type`, the CBF vectors `cbf_resnet50_tv`
and `cbf_resnet50_a1`, and `dinov2_small` (four layers of class token, mean and max). Stored vectors cannot be masked,
augmented or pooled anew, so the paper's recipes do without, and `default` runs with `descriptor: tokens`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from colpo_core.cohorts.cohort import Cohort
from colpo_core.evaluation.target import Target
from colpo_core.imaging.usability import MEASURES
from colpo_core.models.kinds import KINDS
from colpo_core.models.pooled import PooledClassifier
from colpo_core.models.screening import Looks
from colpo_core.pipeline.learners.features import FeatureLearner
from colpo_core.pipeline.learners.learner import Learner
from colpo_core.validation.learner import Inputs


def descriptors(table, recipe):
    tokens = np.stack(table.dinov2_small).reshape(len(table), 4, 3, -1)[:, :, 0].reshape(len(table), -1)
    paper, ours = np.stack(table.cbf_resnet50_tv), np.c_[np.stack(table.cbf_resnet50_a1), tokens]
    return {"resnet50": paper[:, -2048:], "cbf-resnet50": paper, "default": ours}[recipe].astype(np.float32)


def iarc_cohort(table, target, sources):
    """An image's id is its row in the table."""
    known = table[table[target].notna() & (table.view == "acetic")]
    label, patient = known[target].astype(int).astype(str), pd.factorize(known.patient)[0]
    images = pd.DataFrame(
        {"path": known.index.astype(str), "patient": known.patient, "view": known.view, "label": label}
    )
    images = images.assign(dataset="iarc", image_id=images.path, visit=None, site=None, grade=np.nan)
    images, classes = images.assign(case_id=patient, fold_group=patient), tuple(sorted(set(label)))
    return Cohort(
        sources, Target(target, classes, "1" if len(classes) == 2 else None, True), images.reset_index(drop=True), {}
    )


def inputs_of(vectors, image_ids):
    keys = pd.DataFrame({"image_id": list(image_ids), "variant": 0})
    values, count = vectors[keys.image_id.astype(int)], len(keys)
    looks = Looks(np.ones((count, len(MEASURES))), np.zeros(count, bool), values[:, -384:], np.full((count, 3), np.nan))
    return Inputs(keys, values, looks, np.full(count, None), values, {})


def readings_of(model, vectors, image_ids):
    inputs = inputs_of(vectors, image_ids)
    return inputs.readings(image_ids, np.arange(len(inputs.keys)), model.score_features(inputs.features))


class OnVectors(FeatureLearner):
    def __init__(self, vectors, cohort, recipe):
        self.vectors, self.settings = vectors, recipe
        Learner.__init__(self, KINDS["pooled"], cohort, recipe)

    @property
    def untrained(self):
        return PooledClassifier(self.cohort.target, self.recipe.preprocessing, "fp32", {})

    def load(self, keys):
        return inputs_of(self.vectors, keys.image_id[keys.variant == 0])


def subset(cohort, groups):
    return replace(cohort, images=cohort.images[cohort.images.fold_group.isin(groups)].reset_index(drop=True))
