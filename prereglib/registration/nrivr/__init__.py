"""NRIVR as published: the contour prior set, LCENN and non-rigid contour ICP."""
