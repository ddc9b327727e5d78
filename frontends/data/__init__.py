"""Users' data files: tables, NumPy arrays and folders of images."""
