"""Work on a Dask cluster. Dask is an extra, and is imported only once there is a scheduler's address."""
