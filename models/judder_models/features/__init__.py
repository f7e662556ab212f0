"""Signal processing: the features that are extracted from a window of samples."""
