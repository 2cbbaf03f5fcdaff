"""The posteriordb programs of the metric benchmark, and a reader for a checkout of posteriordb.

They were chosen for variety and for a short default fit, with at most two for each data set.
"""

import json
import zipfile
from dataclasses import dataclass

import numpy as np

TUNED = [
    "arK-arK",
    "dugongs_data-dugongs_model",
    "eight_schools-eight_schools_noncentered",
    "garch-garch11",
    "GLM_Poisson_Data-GLM_Poisson_model",
    "GLMM_Poisson_data-GLMM_Poisson_model",
    "gp_pois_regr-gp_pois_regr",
    "hmm_example-hmm_example",
    "kidiq-kidscore_interaction",
    "kilpisjarvi_mod-kilpisjarvi",
    "low_dim_gauss_mix-low_dim_gauss_mix",
    "mesquite-logmesquite",
    "mesquite-mesquite",
    "Rate_1_data-Rate_1_model",
    "rats_data-rats_model",
    "sblrc-blr",
    "seeds_data-seeds_model",
    "sesame_data-sesame_one_pred_a",
    "surgical_data-surgical_model",
    "wells_data-wells_dist",
]
# Fixed before the metric "auto" was tuned, and first run with it afterwards.
HELD_OUT = [
    "arma-arma11",
    "bball_drive_event_0-hmm_drive_0",
    "dogs-dogs",
    "earnings-earn_height",
    "GLM_Binomial_data-GLM_Binomial_model",
    "gp_pois_regr-gp_regr",
    "kidiq_with_mom_work-kidscore_interaction_z",
    "loss_curves-losscurve_sislob",
    "nes_logit_data-nes_logit_model",
    "normal_2-normal_mixture",
]


@dataclass(frozen=True)
class Posterior:
    code: str
    data: dict
    reference: dict | None  # (chain, draw) by label, such as "beta[1]"


def read_zipped_json(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(path.stem))


def load_posterior(checkout, name):
    root = checkout / "posterior_database"
    entry = json.loads((root / "posteriors" / f"{name}.json").read_text())
    reference_path = root / "reference_posteriors" / "draws" / "draws" / f"{name}.json.zip"
    reference = None
    if reference_path.exists():
        chains = read_zipped_json(reference_path)
        reference = {label: np.array([chain[label] for chain in chains]) for label in chains[0]}
    return Posterior(
        (root / "models" / "stan" / f"{entry['model_name']}.stan").read_text(),
        read_zipped_json(root / "data" / "data" / f"{entry['data_name']}.json.zip"),
        reference,
    )
