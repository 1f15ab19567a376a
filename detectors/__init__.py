"""The mathematics of tidegauge: arrays in, values out, with no I/O and no clock."""
