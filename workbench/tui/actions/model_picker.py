"""Select a model or a device. The size of a download is shown for confirmation before it starts."""

import os
from functools import partial

from workbench.config.arms import get_swept_keys
from workbench.errors import InputError
from workbench.inference import catalog
from workbench.inference.registry import BACKENDS, check_nonlocal_name, get_backend
from workbench.inference.remote import config
from workbench.report.formatting import format_gigabytes
from workbench.tui.dialogs.base import ConfirmDialog
from workbench.tui.dialogs.path_completion import create_path_suggester
from workbench.tui.dialogs.picker import Picker, Suggestion
from workbench.tui.state.app_state import AppState
from workbench.utils.paths import expand_user_path

DEVICE_SUGGESTIONS = {
    "auto": Suggestion("auto", "a GPU if there is one"),
    **{device: Suggestion(device) for device in ("cpu", "cuda", "cuda:0", "cuda:1", "mps")},
}


def select_model(state: AppState) -> None:
    state.run_in_background("Looking for models", catalog.list_cached_models, partial(_show_model_picker, state))


def select_device(state: AppState) -> None:
    description = f"Now {state.device}. It belongs to this machine, so it is not saved in the session."
    state.app.push_screen(Picker("Device", description, "", lambda _: DEVICE_SUGGESTIONS, state.set_device))


def _show_model_picker(state: AppState, cached_model_sizes: dict[str, int]) -> None:
    descriptions_by_model = {name: ", ".join(server.addresses) for name, server in _load_servers(state).items()}
    descriptions_by_model |= {
        name: f"on this machine, {format_gigabytes(size)}" for name, size in cached_model_sizes.items()
    }
    for name, hardware in catalog.SUGGESTED_MODELS.items():
        descriptions_by_model.setdefault(name, f"for {hardware}")
    suggestions = {name: Suggestion(name, detail) for name, detail in descriptions_by_model.items()}
    suffixes = tuple(backend.name_suffix for backend in BACKENDS.values() if backend.name_suffix)
    description = "A hub id, a directory, x.gguf, org/repo/x.gguf or server:NAME."
    on_submit = partial(_submit_model_name, state, cached_model_sizes)
    state.app.push_screen(Picker("Model", description, "", create_path_suggester(suffixes, suggestions), on_submit))


def _submit_model_name(state: AppState, cached_model_sizes: dict[str, int], model_name: str) -> None:
    local_path = expand_user_path(model_name)
    if os.path.lexists(local_path):
        _set_model(state, str(local_path.absolute()))
        return
    if model_name in cached_model_sizes:
        _set_model(state, model_name)
        return
    check_nonlocal_name(model_name)
    if get_backend(model_name).download_size_function:
        state.run_in_background(
            f"Asking the hub about {model_name}",
            partial(catalog.estimate_download, model_name),
            partial(_confirm_download, state, model_name),
        )
    else:
        _set_model(state, model_name)


def _load_servers(state: AppState) -> dict[str, config.ServerConfig]:
    try:
        return {config.SERVER_PREFIX + name: server for name, server in config.load_servers().items()}
    except InputError as error:
        state.show_error(str(error))
        return {}


def _confirm_download(state: AppState, model_name: str, estimate: catalog.DownloadEstimate) -> None:
    message = (
        f"{model_name} is a download of {format_gigabytes(estimate.download_bytes)}. "
        f"It needs about {format_gigabytes(estimate.cpu_memory_bytes)} of memory on a CPU, "
        f"or {format_gigabytes(estimate.gpu_memory_bytes)} on a GPU. "
        f"This machine has {format_gigabytes(estimate.free_memory_bytes)} of main memory free."
    )
    state.app.push_screen(ConfirmDialog("Download", message, {"Download it": partial(_set_model, state, model_name)}))


def _set_model(state: AppState, model_name: str) -> None:
    setting_resets = dict.fromkeys(["revision", *get_backend(model_name).fixed_settings])
    if state.set_values({"model": model_name} | setting_resets) and "model" in get_swept_keys(state.experiment.session):
        state.app.notify("A run still uses the models under 'compare' in the settings.", severity="warning")
