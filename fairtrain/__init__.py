"""Fair face recognition in plain PyTorch: data, networks, losses, methods and protocols."""
