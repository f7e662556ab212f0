"""Stage 5: turns limit exceedances that last into conditions, and fits the trend."""
