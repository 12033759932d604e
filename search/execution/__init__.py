"""Where trials are trained: in this process, on Ray Tune, or on a cluster."""
