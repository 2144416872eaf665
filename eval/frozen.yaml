# The protocol of Memory Tax (arXiv:2610.34073): every memory is built from one pool of the executor's own
# training trajectories, and then frozen. Each method is compared with raw retrieval. That paper calls the tasks
# that only the method wins its benefit, and those that only raw retrieval wins its tax.
# That paper's executor is Qwen3.5-4B, and its harness is not released, so none of its figures applies to these.
# It names tau-bench, and tau2-bench stands in for that. The splits of tau2-bench and AppWorld are our choice.
# The whole grid is large and needs the data of all six benchmarks. Choose with --only or env.name, and try --dry-run.
out: runs/frozen
curator:
  model: hf:Qwen/Qwen3-8B
grid:
  benchmarks:
    alfworld: [alfworld.yaml, ../envs/alfworld-unseen.yaml]
    webshop: [webshop.yaml, ../envs/webshop-full.yaml]
    bigcodebench: bigcodebench.yaml
    mind2web-task: ../envs/mind2web-task.yaml
    mind2web-website: [../envs/mind2web-website.yaml, {pools_of: mind2web-task}]
    mind2web-domain: [../envs/mind2web-domain.yaml, {pools_of: mind2web-task}]
    appworld-normal: {env.name: appworld, env.split: test_normal}
    appworld-challenge: {env.name: appworld, env.split: test_challenge, pools_of: appworld-normal}
    tau2-airline: {env.name: tau2, env.split: test, env.options.domain: airline, user.model: "openai:gpt-5.2"}
    tau2-retail: {env.name: tau2, env.split: test, env.options.domain: retail, user.model: "openai:gpt-5.2"}
    tau2-telecom: {env.name: tau2, env.split: test, env.options.domain: telecom, user.model: "openai:gpt-5.2"}
  executors:
    qwen3-8b: executors/qwen3-8b.yaml
    gemini-2.5-pro: executors/gemini-2.5-pro.yaml  # Retired, and left out unless --only names it.
    gpt-5.4: executors/gpt-5.4.yaml
  pools:
    shared:
      per_benchmark:
        alfworld: {env.split: train, env.per_kind: 50}
        webshop: {env.split: dev}
        bigcodebench: {env.split: train}
        # Few episodes are right at every step, so the judge admits those in which it finds half of them right.
        mind2web: {env.split: train, memory.labels: judge}
        appworld: {env.split: train}
        tau2: {env.split: train}
  variants:
    rag: {pool: shared, memory.frozen: true, memory.method: rag}
    none: {memory.method: none}
    jitmem: {like: rag, memory.method: jitmem}
    distilled: {like: jitmem, memory.form: distilled}
    reasoningbank: {like: rag, memory.method: reasoningbank}
    memp: {like: rag, memory.method: memp}
    gmemory: {like: rag, memory.method: gmemory}
    ace: {like: rag, memory.method: ace}
    altk: {like: rag, memory.method: altk}
    skillos: {like: rag, memory.method: skillos}
