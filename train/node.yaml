# The paper's full fine-tuning on 8 cards of 80 GB: 4 train and sample, and 4 serve the executor. Never run on a GPU.
#   jitmem launch train/alfworld.yaml train/node.yaml out=runs/curator
train:
  trl:
    fsdp: true
    use_vllm: true
    vllm_gpu_memory_utilization: 0.35
    vllm_enable_sleep_mode: true  # vLLM hands its memory back for the update.
launch:
  trainer_gpus: [0, 1, 2, 3]
  executor_gpus: [4, 5, 6, 7]
