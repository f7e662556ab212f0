"""Classification of windows into trained fault classes, after Li et al. (2012)."""
