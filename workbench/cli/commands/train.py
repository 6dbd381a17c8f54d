"""The commands `train retriever` and `train warmup`. No other module imports the training package."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from workbench.cli.options import INTERRUPTED_EXIT_STATUS, DbOption, OverridesOption, ServersOption, app
from workbench.errors import InputError, WorkbenchError, get_first_line
lazy from workbench.cli.output import print_status, stderr_console
lazy from workbench.config.dotted_keys import format_value
lazy from workbench.inference.hf.lora import PEFT_INSTALL_COMMAND
lazy from workbench.runner.in_process import InProcessRunner
lazy from workbench.session.loader import load_session
lazy from workbench.session.paths import resolve_session_path
lazy from workbench.store.database import resolve_store_path
lazy from workbench.store.protected_files import check_output_path
lazy from workbench.store.records.activity import Activity
lazy from workbench.training.retriever import train_retriever
lazy from workbench.training.warmup import warm_up_on_sessions, warm_up_on_text

RESUME_HINT = "The same command resumes from the last checkpoint."

train_app = typer.Typer(
    rich_markup_mode=None, help="Train a demo retriever, or a warm-up adapter. Requires the extra 'train'."
)
app.add_typer(train_app, name="train")

OutputDirectoryOption = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="Default: in the session's directory.")
]
SeedOption = Annotated[int, typer.Option("--seed", metavar="N", min=0, max=2**32 - 1, help="The random seed.")]
TrainingDeviceOption = Annotated[str, typer.Option("--device", metavar="D", help="auto (a GPU if available) or cpu.")]


@train_app.command("retriever")
def run_retriever_training(
    session_paths: Annotated[
        list[Path], typer.Argument(metavar="SESSION...", help="Sessions with the training demos.")
    ],
    loss: Annotated[
        Literal["epr", "udr"],
        typer.Option("--loss", help="EPR's contrastive loss, or UDR's ranking loss with re-mining."),
    ] = "epr",
    max_row_count: Annotated[
        int, typer.Option("--rows", metavar="N", min=20, help="The maximum training rows per session.")
    ] = 1000,
    epoch_count: Annotated[int, typer.Option("--epochs", metavar="N", min=1, help="The number of epochs.")] = 6,
    output_directory: OutputDirectoryOption = None,
    seed: SeedOption = 0,
    overrides: OverridesOption = None,
    device: TrainingDeviceOption = "auto",
    servers: ServersOption = None,
    db_path: DbOption = None,
) -> None:
    """Train a sentence encoder to retrieve demos for the session's model. Repeat the command to resume."""
    overrides = overrides or []
    experiments = [load_session(path, overrides) for path in session_paths]
    output_directory = output_directory or _get_default_output_directory(session_paths[0], loss)
    check_output_path(output_directory, resolve_store_path(db_path), experiments)
    with _open_training_runner(db_path, device) as runner:
        train_retriever(experiments, output_directory, runner, loss, max_row_count, epoch_count, seed)
    unpin_options = ["--set", "demos.pinned="] if experiments[0].session.demos.pinned else []
    selections_by_arm: dict[str, str | Path] = {"bm25": "bm25", "kate": "kate", loss: output_directory}
    _print_comparison_command(session_paths[0], overrides, unpin_options, "selection", selections_by_arm)


@train_app.command("warmup")
def run_warmup_training(
    session_paths: Annotated[
        list[Path] | None, typer.Argument(metavar="SESSION...", help="Sessions with the training demos.")
    ] = None,
    text_paths: Annotated[
        list[Path] | None, typer.Option("--text", metavar="FILE", help="A text file to train on instead of demos.")
    ] = None,
    test_path: Annotated[
        Path | None, typer.Option("--test", metavar="SESSION", help="The held-out session, which sets the model.")
    ] = None,
    episode_count: Annotated[
        int, typer.Option("--episodes", metavar="N", min=2, max=1_000_000, help="The number of training sequences.")
    ] = 400,
    is_position_random: Annotated[bool, typer.Option("--random-position", help="Randomize the demo position.")] = False,
    output_directory: OutputDirectoryOption = None,
    seed: SeedOption = 0,
    overrides: OverridesOption = None,
    device: TrainingDeviceOption = "auto",
    db_path: DbOption = None,
) -> None:
    """Train a LoRA adapter for in-context learning. The training data is sessions' demos, or text.

    Repeat the command to resume.
    """
    session_paths = session_paths or []
    overrides = overrides or []
    if not session_paths and not (text_paths and test_path):
        raise InputError("Specify the sessions to train on, or both --text FILE and --test SESSION.")
    if text_paths and is_position_random:
        raise InputError("--random-position cannot be used with --text, which has no demos.")
    test_path = test_path or session_paths[0]
    experiments = [load_session(path, overrides) for path in session_paths]
    test_experiment = load_session(test_path, overrides)
    output_directory = output_directory or _get_default_output_directory(test_path, "picl" if text_paths else "metaicl")
    check_output_path(output_directory, resolve_store_path(db_path), [*experiments, test_experiment])
    with _open_training_runner(db_path, device) as runner:
        if text_paths:
            warm_up_on_text(text_paths, experiments, test_experiment, output_directory, runner, episode_count, seed)
        else:
            warm_up_on_sessions(
                experiments,
                test_experiment,
                output_directory,
                runner,
                episode_count,
                seed,
                randomize_position=is_position_random,
            )
    model_name = test_experiment.session.model
    model_path = test_experiment.resolve_path(model_name)
    base_model: str | Path = model_path if model_path.exists() else model_name
    has_demos = bool(test_experiment.get_demo_pool(test_experiment.session).rows)
    study_options = ["--study", "position"] if has_demos else []
    models_by_arm = {"before": base_model, "after": output_directory}
    _print_comparison_command(test_path, overrides, study_options, "model", models_by_arm)


@contextmanager
def _open_training_runner(db_path: Path | None, device: str) -> Iterator[InProcessRunner]:
    """Yield a runner that prints each activity's title once. An interrupt or a failure prints `RESUME_HINT`."""
    if not find_spec("peft"):
        raise InputError(f"Training needs the extra 'train'. Install it with: {PEFT_INSTALL_COMMAND}")
    printed_titles = set()

    def print_new_activity(activity: Activity) -> None:
        if activity.title not in printed_titles:
            printed_titles.add(activity.title)
            print_status(activity.title)

    try:
        yield InProcessRunner(db_path, device, on_activity=print_new_activity)
    except KeyboardInterrupt:
        stderr_console.print(f"\nStopped. {RESUME_HINT}")
        raise typer.Exit(INTERRUPTED_EXIT_STATUS) from None
    except RuntimeError as error:
        raise WorkbenchError(f"Training failed: {get_first_line(error)}. {RESUME_HINT}") from error


def _get_default_output_directory(session_path: Path, method_name: str) -> Path:
    resolved_path = resolve_session_path(session_path)
    return resolved_path.with_name(f"{resolved_path.stem}-{method_name}")


def _print_comparison_command(
    session_path: Path,
    overrides: Sequence[str],
    extra_options: Sequence[str],
    axis: str,
    axis_values: Mapping[str, str | Path],
) -> None:
    """Print the `workbench run` command that compares `axis_values`, given by arm name, on the setting `axis`."""
    resolved_values = {
        name: str(value.resolve()) if isinstance(value, Path) else value for name, value in axis_values.items()
    }
    command = ["workbench", "run", str(session_path), *extra_options]
    for override in (*overrides, f"compare.{axis}={format_value(resolved_values)}"):
        command += ["--set", override]
    print_status("Done. To see whether it helps:")
    print(shlex.join(command))
