"""Chat models: servers that speak OpenAI's API, and transformers in this process."""
