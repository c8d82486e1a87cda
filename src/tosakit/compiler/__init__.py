"""From a static graph to a schedule of kernels: lowering, fusion, tiling and memory."""
