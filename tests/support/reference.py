"""Unbatched reference computations, against which the batched implementations are tested."""

from functools import partial


def execute_requests(scheduler, requests):
    """Return the output of each request, and the count of evaluated tokens."""
    outputs = {}
    scheduler.reserve_capacity(requests)
    for index, request in enumerate(requests):
        scheduler.submit_request(request, partial(outputs.__setitem__, index))
    evaluated_token_count = sum(iter(scheduler.run_step, 0))
    return [outputs[index] for index in range(len(requests))], evaluated_token_count


def count_prefixes(sequences):
    """Count the distinct prefixes of `sequences`, which is the lower bound on evaluated tokens."""
    prefix_count = 0
    previous_sequence = ()
    for sequence in sorted(map(tuple, sequences)):
        indexed_token_pairs = enumerate(zip(previous_sequence, sequence, strict=False))
        shared_length = next(
            (index for index, (previous_token, token) in indexed_token_pairs if previous_token != token),
            len(previous_sequence),
        )
        prefix_count += len(sequence) - shared_length
        previous_sequence = sequence
    return prefix_count


def count_scored_prefixes(records):
    return count_prefixes(
        record["prompt_ids"] + label_ids[:-1] for record in records for label_ids in record["label_ids"].values()
    )


def compute_reference_logprob(model, prompt_ids, continuation_ids):
    import torch

    with torch.inference_mode():
        input_ids = torch.tensor([[*prompt_ids, *continuation_ids]], device=model.device)
        logprobs = model(input_ids).logits[0, len(prompt_ids) - 1 : -1].float().log_softmax(-1)
    return logprobs[range(len(continuation_ids)), list(continuation_ids)].sum().item()


def generate_reference_greedy(model, prompt_ids, max_new_tokens, stop_token_ids):
    import torch

    output_ids = []
    with torch.inference_mode():
        while len(output_ids) < max_new_tokens:
            input_ids = torch.tensor([[*prompt_ids, *output_ids]], device=model.device)
            next_token = model(input_ids).logits[0, -1].argmax().item()
            if next_token in stop_token_ids:
                break
            output_ids.append(next_token)
    return output_ids
