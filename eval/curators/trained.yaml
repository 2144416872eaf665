# Where the grids find your trained curators: the `out` of `jitmem launch train/BENCHMARK.yaml ...`.
per_benchmark:
  alfworld: {curator.model: "hf:runs/curator"}
  webshop: {curator.model: "hf:runs/webshop-curator"}
