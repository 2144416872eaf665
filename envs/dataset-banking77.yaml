# Bank customers' requests, each with one of 77 topics. scripts/banking77.py writes the data.
env:
  name: dataset
  data: runs/banking77/tasks.csv
  options:
    score: choice
    instructions: Name the topic of each request to a bank.
    task_name: Request
    answer_name: Topic
    show_labels: false  # Decoding is held to the topics either way.
