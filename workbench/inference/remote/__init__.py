"""The server backend: llama-server, vLLM, SGLang and chat endpoints."""
