import pytest

from ranking.interventions.config import InterventionConfig, LabellerSource
from ranking.interventions.labeller_training import LabellerTrainer
from ranking.labellers.storage import load_labeller, save_labeller
from tests.support.factors import write_factors


@pytest.fixture(scope="session")
def factor_files(tmp_path_factory):
    return write_factors(tmp_path_factory.mktemp("factors"))


@pytest.fixture(scope="session")
def labellers(headless, factor_files, tmp_path_factory):
    """Return each factor's labeller after training, saving and loading it."""
    labellers_by_factor = {}
    for factor, path in factor_files.items():
        directory, plan = (
            tmp_path_factory.mktemp(factor),
            InterventionConfig(labeller_epochs=6, labeller_rate=5e-3),
        )
        save_labeller(
            LabellerTrainer(factor, LabellerSource(str(headless), str(path)), plan).train_labeller(),
            directory,
        )
        labellers_by_factor[factor] = load_labeller(factor, directory, factor)
    return labellers_by_factor
