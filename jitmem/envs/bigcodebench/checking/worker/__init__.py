"""What runs inside the sandbox, on the tests' interpreter: Python 3.10 or later, and its standard library.

Each of these processes forks the next:

1. The worker loads the libraries once, and never sees a program or a test (main.py).
2. A supervisor reads one check, makes its namespaces and keeps its limits (supervising.py).
3. Init is the first process in those namespaces. When it ends, all in them end.
4. The last gives up its rights, and runs the program and its tests (scoring.py).
"""
