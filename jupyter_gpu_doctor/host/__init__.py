"""All input and output but the probe's: processes, shells, kernelspecs and kernels."""
