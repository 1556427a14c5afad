"""One lasting process that does the long work for Slicer.

`process` is the application's side of the conversation and `link` the worker's. `footage` and `inputs` are the plain
data that cross between them. The other modules hold the tasks, which import the methods only when they run.
"""
