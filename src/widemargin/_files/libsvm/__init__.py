"""LIBSVM's data, model and range files, and the work of its three tools."""
