"""Training of a demo retriever or a LoRA adapter. Each result is a directory that a setting can name."""
