# The advice on searching that the paper gives to Qwen executors, and to no others.
env:
  name: webshop
  options:
    search_guidance: true
