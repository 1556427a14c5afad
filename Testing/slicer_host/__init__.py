"""A stand-in for the desktop application: real MRML from slicer-core, and real Qt behind PythonQt's rules."""
