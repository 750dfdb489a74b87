"""The back end for any CPU that MicroPython compiles viper for."""
