"""Compilation, threads and intrinsics: what every kernel stands on."""
