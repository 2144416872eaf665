# Not in the paper: one curator for ALFWorld and WebShop, with half the groups each. Layer it after alfworld.yaml.
# `jitmem launch` collects the second bank too. For `jitmem train`, add train.mix.webshop.bank.
train:
  mix:
    webshop:
      weight: 1
      env:
        name: webshop
        options:
          search_guidance: true
