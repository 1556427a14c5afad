"""The calls that the panels and the console make, in Slicer's camelCase. A file has those on one subject.

`catalog`, `registration` and `tracking` gather them into the three modules' logics.
"""
