import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import tests.benchmark
from tests.benchmark import app_latency, gpu, scaling, throughput
from tests.benchmark.workbench_driver import WorkbenchDriver
from tests.support.processes import stop_runners


def main():
    parser = argparse.ArgumentParser(description=tests.benchmark.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmarks", nargs="*", help="default: all CPU benchmarks")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each benchmark's query count")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory:
        os.environ["XDG_DATA_HOME"] = working_directory
        driver = WorkbenchDriver(Path(working_directory))
        data_directory = options.data.resolve()
        cpu_benchmarks = throughput.list_throughput_benchmarks(driver, data_directory) | {
            "scaling": partial(scaling.measure_scaling, driver, data_directory),
            "features": partial(scaling.measure_features, driver, data_directory),
            "app": lambda _scale: app_latency.measure_app(driver, data_directory),
        }
        benchmarks = cpu_benchmarks | {
            "gpu": partial(gpu.benchmark_transformers, driver, data_directory),
            "gpu-q8": partial(gpu.benchmark_llama_cpp, driver, data_directory),
        }
        if unknown_names := set(options.benchmarks) - benchmarks.keys():
            parser.error(f"unknown benchmark {unknown_names.pop()}; choose from {', '.join(benchmarks)}")
        print(throughput.TABLE_HEADER)
        try:
            for name in options.benchmarks or cpu_benchmarks:
                benchmarks[name](options.scale)
        finally:
            stop_runners(working_directory)


main()
