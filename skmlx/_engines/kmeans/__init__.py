"""k-means. `seeding` and `lloyd` hold the two algorithms; `dense`, `sparse` and `cuda_points` supply their loops."""
