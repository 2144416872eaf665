# The paper's open executor. Serve it with vLLM, and add executor.base_url.
executor:
  model: vllm:Qwen/Qwen3-8B
per_benchmark:
  alfworld: {executor.thinking: true}
  webshop: {executor.thinking: false, env.options.search_guidance: true}
