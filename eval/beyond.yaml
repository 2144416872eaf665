# Each part beyond the paper against plain JitMem, under the paper's protocol. It has never been run.
# docs/beyond.md has the commands that train its curators. Each curator's card turns its part on.
out: runs/beyond/test
grid:
  benchmarks:
    alfworld: alfworld.yaml
  executors:
    qwen3-8b: executors/qwen3-8b.yaml
    gpt-5.4: executors/gpt-5.4.yaml
  variants:
    plain: {curator.model: "hf:runs/beyond/plain"}
    cost: {curator.model: "hf:runs/beyond/cost"}  # The cost on tokens alone, to tell what abstaining adds.
    abstain: {curator.model: "hf:runs/beyond/abstain"}
    opening: {curator.model: "hf:runs/beyond/opening"}
    rebriefs: {curator.model: "hf:runs/beyond/rebriefs"}
    learned: {curator.model: "hf:runs/beyond/learned"}
    valued: {curator.model: "hf:runs/beyond/valued"}
    all: {curator.model: "hf:runs/beyond/all"}
