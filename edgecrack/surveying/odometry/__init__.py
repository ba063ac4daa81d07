"""A survey's odometry."""
