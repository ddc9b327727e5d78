"""Reads users' data files: tables, NumPy arrays, texts and folders of images."""
