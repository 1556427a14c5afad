"""The Qt pieces that the three Slicer modules share.

Everything here imports with only what Slicer ships, so that a module opens before anything is installed.
"""
