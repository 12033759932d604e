"""The networks, and the backbones that they are built on. All are plain PyTorch, and know nothing of the device."""
