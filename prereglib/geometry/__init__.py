"""Cameras, poses, meshes and silhouettes. Lengths are in millimetres and camera axes are OpenCV's."""
