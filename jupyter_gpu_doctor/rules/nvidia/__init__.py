"""The rules about NVIDIA's cards, driver and CUDA builds."""
