"""Infers a session from a data file. Every inferred value is written to the session, so loading never infers."""

from workbench.session.detection.dataset_spec import DatasetSpec, normalize_source_name
from workbench.session.detection.session_builder import build_session_config, infer_dataset_spec

__all__ = ["DatasetSpec", "build_session_config", "infer_dataset_spec", "normalize_source_name"]
