from pathlib import Path

from tests.support.factories import make_experiment
from workbench.inference.engine.base import Engine
from workbench.inference.model import Model
from workbench.inference.registry import open_model, resolve_model_spec


def open_test_model(name_or_path) -> Model:
    settings = make_experiment(model=str(name_or_path)).session
    return open_model(resolve_model_spec(settings, Path(), "auto"), print)


def load_engine(model: Model) -> Engine:
    assert model.load_engine
    return model.load_engine(print)
