"""What takes the place of process groups, /proc and the login shell on Windows."""
