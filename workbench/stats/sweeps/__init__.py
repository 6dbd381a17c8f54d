"""Statistics over the arms of one swept setting: seeds, depth, label ablations or models."""
