"""The peers' sides of the workloads. Each runs in the environment that a file in pins/ describes."""
