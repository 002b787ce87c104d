"""`tagjax bench`: checked workloads on synthetic data, timed against the device's own limits."""
