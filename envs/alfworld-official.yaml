# The official engine, for games that the fast one refuses. It needs the alfworld extra.
env:
  name: alfworld
  engine: official
