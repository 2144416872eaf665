"""Models are built one at a time."""

import threading

# While transformers builds a model, it patches weight tying and the default dtype for the whole process.
# A second thread's model would be left with no output layer, or in the first one's dtype.
MODEL_BUILDING = threading.Lock()
