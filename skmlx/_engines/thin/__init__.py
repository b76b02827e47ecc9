"""Dense products so thin that BLAS would spend longer packing them than multiplying."""
