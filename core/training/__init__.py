"""One training loop, the engines that run it, and inference."""
