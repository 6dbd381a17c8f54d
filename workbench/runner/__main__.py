"""The runner process: `python -m workbench.runner STORE_PATH RUNNER_ID DEVICE`."""

import faulthandler
import gc
import logging
import os
import sys
from functools import partial
from pathlib import Path

from workbench.runner.daemon import RunnerDaemon
from workbench.store import runners
from workbench.store.database import Store, StoreDeletedError

GC_THRESHOLD = 100_000  # the default threshold causes repeated collections while the model libraries are imported


def run_daemon(store_path: Path, runner_id: int, device: str) -> None:
    faulthandler.enable()
    gc.set_threshold(GC_THRESHOLD)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("workbench").setLevel(logging.INFO)
    try:
        store = Store(store_path, on_lock_retry=partial(runners.record_lock_wait, store_path, runner_id))
        RunnerDaemon(store, runner_id, device).serve_jobs()
    except StoreDeletedError as error:
        logging.error("%s", error)


if __name__ == "__main__":
    path_argument, id_argument, device_argument = sys.argv[1:]
    run_daemon(Path(path_argument), int(id_argument), device_argument)
    os._exit(0)  # unlike `sys.exit`, this does not join the threads of a cancelled download
