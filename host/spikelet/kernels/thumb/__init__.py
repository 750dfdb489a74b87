"""The back end for Cortex-M: Thumb-1 for the M0+ and M3, and Thumb-2 with DSP for the M4, M7 and M33."""
