"""The loader of Linux with glibc."""
