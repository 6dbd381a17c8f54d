import resource
import subprocess
import sys

import pytest

from tests.support.reference import execute_requests
from workbench.inference.engine.scheduler import LocalScheduler
from workbench.inference.requests import LoglikelihoodRequest

MAX_GROWTH_KILOBYTES = 800_000

pytestmark = [pytest.mark.model, pytest.mark.subprocess]


def print_peak_memory():
    """Print the process's peak memory in kilobytes after a short prompt and after a long one."""
    from transformers import AutoConfig, AutoModelForCausalLM

    from workbench.inference.hf.causal_lm import create_engine

    config = AutoConfig.for_model(
        "llama", vocab_size=150_000, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    scheduler = LocalScheduler(create_engine(AutoModelForCausalLM.from_config(config)), None)
    for prompt_length in (100, 40_000):
        execute_requests(scheduler, [LoglikelihoodRequest(tuple(range(prompt_length)), ((1,), (2,)))])
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_long_prompt_allocates_neither_a_full_mask_nor_all_logits():
    # A mask of 40,000 by 40,000 bytes would take 1.6 GB, and the logits 24 GB.
    process = subprocess.run([sys.executable, "-m", __name__], capture_output=True, check=True)
    short_prompt_peak, long_prompt_peak = map(int, process.stdout.split())
    assert long_prompt_peak - short_prompt_peak < MAX_GROWTH_KILOBYTES


if __name__ == "__main__":
    print_peak_memory()
