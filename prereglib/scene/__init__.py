"""MRML nodes to and from the library's objects, and the logic of the three modules. Imports slicer, never Qt."""
