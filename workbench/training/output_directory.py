"""The output directory of a training, and the trainer's arguments. Repeating a command resumes from its checkpoint."""

import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm
from transformers import PrinterCallback, Trainer, TrainerCallback

from workbench.errors import InputError
from workbench.utils.hashing import compute_digest

CHECKPOINT_INTERVAL_SECONDS = 60


class TrainingDirectory:
    def __init__(self, path: Path, inputs: object, seed: int, device: str) -> None:
        """`inputs` is everything that the result depends on, except `seed`. Both must match to resume."""
        if device not in ("auto", "cpu"):
            raise InputError("For training, --device must be auto or cpu. Select a GPU with CUDA_VISIBLE_DEVICES.")
        self.path = path
        self.seed = seed
        self.is_on_cpu = device == "cpu" or not torch.accelerator.is_available()
        self.work_directory = path / "unfinished"
        json_inputs = json.loads(json.dumps(inputs, default=str))  # an inline row can contain a TOML date
        self.marker_path = self.work_directory / f"plan-{compute_digest([json_inputs, seed])}"
        is_occupied = path.exists() and (not path.is_dir() or any(path.iterdir()))
        if is_occupied and not self.marker_path.exists():
            contents = "an unfinished training with other data or options" if self.work_directory.exists() else "files"
            raise InputError(f"{path} contains {contents}. Specify another directory with -o, or delete it.")

    @property
    def supports_bfloat16(self) -> bool:
        if self.is_on_cpu:
            return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)

    def prepare_work_path(self, name: str) -> Path:
        """Create the work directory if necessary, and return a path in it. Nothing is written before the first call."""
        try:
            self.work_directory.mkdir(parents=True, exist_ok=True)
            self.marker_path.touch()
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from error
        return self.work_directory / name

    def build_trainer_arguments(self, stage_name: str, **stage_arguments: Any) -> dict[str, Any]:
        """One epoch over examples that were drawn in advance, so that a resumed training continues the sequence."""
        return stage_arguments | {
            "output_dir": str(self.prepare_work_path(stage_name)),
            "num_train_epochs": 1,
            "warmup_steps": 0.1,
            "seed": self.seed,
            "use_cpu": self.is_on_cpu,
            "bf16": self.supports_bfloat16,
            "dataloader_pin_memory": False,
            "save_strategy": "no",
            "save_total_limit": 2,
            "logging_strategy": "no",
            "disable_tqdm": True,
            "report_to": [],
        }

    def publish_result(self, result_directory: Path) -> None:
        """Copy the result to the output directory, and delete the work directory."""
        shutil.copytree(result_directory, self.path, dirs_exist_ok=True)
        shutil.rmtree(self.work_directory)


class CheckpointCallback(TrainerCallback):
    """Shows a progress bar, and saves a checkpoint every `CHECKPOINT_INTERVAL_SECONDS`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.last_save_time = time.monotonic()
        self.progress_bar: Any = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        title = f"{self.title}, resumed" if state.global_step else self.title
        self.progress_bar = create_progress_bar(title, state.max_steps, state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress_bar.update()
        if time.monotonic() - self.last_save_time >= CHECKPOINT_INTERVAL_SECONDS:
            control.should_save = True
            self.last_save_time = time.monotonic()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress_bar.close()


def run_trainer(trainer: Trainer, title: str) -> None:
    """Train, starting from the last complete checkpoint if there is one."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(CheckpointCallback(title))
    checkpoint = _find_last_checkpoint(Path(trainer.args.output_dir or ""))
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)


def create_progress_bar(title: str, total_count: int, completed_count: int = 0) -> tqdm[Any]:
    return tqdm(
        desc=title,
        total=total_count,
        initial=completed_count,
        bar_format="{desc}: {n:,}/{total:,} {bar} {remaining} left",
        mininterval=0.2 if sys.stderr.isatty() else 10,
    )


def _find_last_checkpoint(directory: Path) -> Path | None:
    # trainer_state.json is written last, so a checkpoint without it is incomplete.
    checkpoints = [state_path.parent for state_path in directory.glob("checkpoint-*/trainer_state.json")]
    return max(checkpoints, key=lambda path: int(path.name.removeprefix("checkpoint-")), default=None)
