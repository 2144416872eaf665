# The paper's ablation: the curator sees the memories, but not the task.
memory:
  show_task: false
