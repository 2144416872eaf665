"""Agent frameworks' own objects, as chat messages. They are known by their shape, and none is imported.

Each reader picks out what the model said and saw. The rest of an object, which may hold a client with its
key, is never copied.
"""
