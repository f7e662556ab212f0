"""Health assessment: a window's distance from a healthy baseline, after Lu et al. (2014)."""
